//! The run's side of the talk with its source: requests come in, answers go back one at a time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muleteer_contract::{Contract, ParsedSpec};
use muleteer_core::{
    Advance, CallId, Event, Fault, FaultKind, Input, Key, Reply, Request, StepId, StepSpec,
};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Asker, Ending, Run, Step, StepNo};
use crate::admission::Admission;
use crate::ladder::RetryState;
use crate::range::Zone;
use crate::saved::{SavedAnswer, Unfinished};

/// A source can loop for ever on refusals or on timers, and no other limit would notice.
const MAX_IDLE_CALLS: usize = 10_000;

/// A saved answer that has been asked for and not yet served.
pub(super) struct Replay {
    call: CallId,
    key: Key,
    /// Absent for a timer.
    step: Option<StepId>,
    saved: SavedAnswer,
}

impl Run<'_> {
    /// Gives the source `input`, and then every answer that needs no model.
    ///
    /// Saved answers are therefore all served before any live step starts or is heard from.
    pub(super) fn tell_source(&mut self, input: Input) {
        let mut next = Some(input);
        while let (Some(input), Some(source)) = (next, &mut self.source) {
            if let Input::Settle { call, .. } = input {
                self.ranger.settle(call);
            }
            let Advance { requests, end } = source.advance(input);
            let zone = self.ranger.place(requests.iter().filter_map(|request| match request {
                Request::Step { call, spec, .. } => Some((*call, &**spec)),
                _ => None,
            }));
            requests.into_iter().for_each(|request| self.take_request(request, zone));
            if let Some(end) = end {
                return self.end_with(Ending::of_source(end));
            }
            next = self.next_refusal().or_else(|| self.next_replay());
        }
    }

    /// Hands a live step's or timer's end to the source.
    pub(super) fn settle(&mut self, call: CallId, reply: Reply) {
        self.tell_source(Input::Settle { call, reply, spent: self.spent });
    }

    pub(crate) fn chore_ended(&mut self, call: CallId, reply: Reply, now: Timestamp) {
        (self.now, self.chores) = (now, self.chores - 1);
        // One that was cut short as the pass ends is left for the next pass.
        if reply.is_ok() || self.ending.is_none() {
            self.settle(call, reply);
        }
    }

    pub(super) fn fire_timers(&mut self) {
        // Timers that are set meanwhile wait for the next round, so that they cannot starve steps.
        let due: Vec<_> =
            self.timers.keys().copied().take_while(|&(at, _)| at <= self.now).collect();
        for timer @ (_, call) in due {
            if self.ending.is_none()
                && let Some(key) = self.timers.remove(&timer)
                && self.armed.remove(&call)
            {
                self.fire(call, key);
            }
        }
    }

    fn fire(&mut self, call: CallId, key: Key) {
        self.idle_timers += usize::from(self.steps.is_empty());
        if self.idle_timers > MAX_IDLE_CALLS {
            let message =
                format!("the script has waited for {MAX_IDLE_CALLS} timers and started no step");
            let fault = Fault::new(FaultKind::Script, message)
                .hint("look for a loop around `setTimeout` that never ends");
            return self.end_with(Ending::Threw(fault));
        }
        self.record(Event::TimerFired { key: key.clone(), spent: self.spent });
        self.keys.answered(key);
        self.settle(call, Ok(Value::Null));
    }

    /// Takes on a child of `parent`. It is never served from the journal: its parent's transcript holds its answer.
    pub(super) fn ask_child(
        &mut self,
        parent: StepNo,
        mut spec: StepSpec,
        reply: oneshot::Sender<Reply>,
    ) {
        let Some(step) = self.steps.get_mut(&parent) else { return };
        spec.phase.clone_from(&step.spec.phase);
        let spec = match Admission::parse(spec) {
            Ok(spec) => spec,
            Err(flaw) => return self.effects.replies.push((reply, Err(flaw))),
        };
        let Some((routes, attempt)) = step.routes.as_ref().zip(step.attempt) else { return };
        let routes = match self.admission.admit_child(&spec, routes, attempt.place) {
            Ok(routes) => routes,
            Err(fault) => return self.effects.replies.push((reply, Err(fault))),
        };
        step.children += 1;
        let (parent_id, key) =
            (step.id.clone(), Key::of(json!([step.key, self.urgency.since, self.asked])));
        self.seats.leave(parent);

        let id = self.announce(&spec, &key, None, Some(parent_id));
        let child =
            self.add_step(id, key, spec, Asker::Parent(parent, reply), Unfinished::default(), None);
        self.steps.entry(child).and_modify(|child| child.given_routes = Some(routes));
        // Work that has begun is finished before more is begun.
        self.queue.push_front(child);
    }

    fn take_request(&mut self, request: Request, zone: Zone) {
        match request {
            Request::Step { .. } if zone == Zone::Beyond => {}
            Request::Step { call, spec, flaw } => {
                match flaw.map_or_else(|| Admission::parse(*spec), Err) {
                    Ok(spec) => self.ask_step(call, spec, zone),
                    Err(flaw) => self.refusals.push_back((call, flaw)),
                }
            }
            Request::Recall { call, spec } => self.recall(call, &spec),
            Request::Chore { .. } if self.ending.is_some() => {}
            Request::Chore { call, chore } => {
                self.chores += 1;
                self.effects.chores.push((call, chore));
            }
            Request::Record(fact) => self.record(Event::Mission(fact)),
            Request::Pause(reason) => self.end_with(Ending::Paused(reason, None)),
            Request::Timer { call, delay } => self.set_timer(call, delay),
            Request::ClearTimer(call) => drop(self.armed.remove(&call)),
            Request::Judge { call, passed } => self.judge(call, passed),
            Request::Phase(title) => self.record(Event::Phase(title)),
            Request::Log(line) => self.record(Event::Log(line)),
            Request::Notice(text) => self.notice(text),
            Request::Unawaited { calls, fault } => self.note_unawaited(&calls, fault),
            Request::Swallowed(fault) => {
                self.lost_something = true;
                self.record(Event::Swallowed(fault));
            }
        }
    }

    fn ask_step(&mut self, call: CallId, spec: ParsedSpec, zone: Zone) {
        let contract = spec.contract().cloned();
        self.idle_timers = 0;
        let key = self.keys.step(&spec);
        let id = self.announce(&spec, &key, contract.as_ref(), None);
        let saved = self.answer_for(&id, &key, &spec, contract.as_ref(), zone);
        self.judged.insert(call, (id.clone(), saved.as_ref().and_then(|saved| saved.passed)));
        if let Some(saved) = saved {
            self.watch_files(contract.as_ref());
            self.replays.insert(saved.order, Replay { call, key, step: Some(id), saved });
            return;
        }
        contract.iter().for_each(|contract| self.warn_of(contract, &id, &spec));
        let work = Some(self.saved.take_unfinished(&key))
            .filter(|_| !self.ranger.range.afresh)
            .unwrap_or_default();
        let step = self.add_step(id, key, spec, Asker::Source(call), work, contract);
        self.queue.push_back(step);
    }

    fn recall(&mut self, call: CallId, spec: &StepSpec) {
        let key = self.keys.step(spec);
        let Some(saved) = self.saved.take_answer(&key) else { return };
        let step = self.announce(spec, &key, None, None);
        self.judged.insert(call, (step.clone(), saved.passed));
        self.counted += 1;
        self.record(Event::StepReused { step });
    }

    /// Says what is doubtful in the contract of a step that has not started yet.
    fn warn_of(&mut self, contract: &Contract, id: &StepId, spec: &StepSpec) {
        let sharing = self.steps.iter().filter(|(_, other)| !spec.worktree && !other.spec.worktree);
        let races = sharing.filter_map(|(number, other)| {
            Some((number, contract.ownership_conflict(id, other.contract.as_ref()?, &other.id)?))
        });
        let first_race = races.min().map(|(_, warning)| warning);
        contract
            .warnings
            .iter()
            .cloned()
            .chain(first_race)
            .for_each(|warning| self.notice(warning));
    }

    fn announce(
        &mut self,
        spec: &StepSpec,
        key: &Key,
        contract: Option<&Contract>,
        parent: Option<StepId>,
    ) -> StepId {
        let label = spec.title();
        let step = self.names.next(&label);
        self.record(Event::StepAsked {
            step: step.clone(),
            key: key.clone(),
            parent,
            label,
            phase: spec.phase.clone(),
            role: spec.role_name().map(str::to_owned),
            bound: contract.is_some_and(Contract::is_binding),
            preflight: contract.is_some_and(|contract| contract.preflight.is_some()),
        });
        step
    }

    fn add_step(
        &mut self,
        id: StepId,
        key: Key,
        spec: ParsedSpec,
        asker: Asker,
        work: Unfinished,
        contract: Option<Contract>,
    ) -> StepNo {
        let (spec, climb) = (spec, RetryState::default());
        self.asked += 1;
        let step = Step {
            id,
            key,
            spec,
            asker,
            routes: None,
            given_routes: None,
            climb,
            contract: contract.map(Arc::new),
            work,
            inspection: None,
            was_tried: false,
            attempt: None,
            children: 0,
            held_reply: None,
        };
        self.steps.insert(StepNo(self.asked), step);
        StepNo(self.asked)
    }

    fn set_timer(&mut self, call: CallId, delay: Duration) {
        let key = self.keys.timer(delay);
        self.armed.insert(call);
        if let Some(saved) = self.saved.take_answer(&key) {
            self.replays.insert(saved.order, Replay { call, key, step: None, saved });
        } else {
            let due = self.now.checked_add(delay).unwrap_or(Timestamp::MAX);
            self.timers.insert((due, call), key);
        }
    }

    fn next_refusal(&mut self) -> Option<Input> {
        let (call, flaw) = self.refusals.pop_front()?;
        self.refused += 1;
        if self.refused > MAX_IDLE_CALLS {
            let message =
                format!("{flaw} (the script has now made {MAX_IDLE_CALLS} calls that cannot run)");
            self.end_with(Ending::Threw(Fault { message, ..flaw }));
            return None;
        }
        Some(Input::Settle { call, reply: Err(flaw), spent: self.spent })
    }

    fn next_replay(&mut self) -> Option<Input> {
        let Replay { call, key, step, saved } = std::iter::from_fn(|| self.replays.pop_first())
            .map(|(_, replay)| replay)
            .find(|replay| replay.step.is_some() || self.armed.remove(&replay.call))?;
        self.counted += usize::from(step.is_some());
        self.record(step.map_or_else(
            || Event::TimerReplayed { key: key.clone() },
            |step| Event::StepReused { step },
        ));
        if saved.is_stand_in {
            self.keys.lost(&key);
        } else {
            self.keys.answered(key);
        }
        self.spent = self.spent.max(saved.spent);
        Some(Input::Settle {
            call,
            reply: Ok(Arc::unwrap_or_clone(saved.answer)),
            spent: self.spent,
        })
    }
}
