//! Takes in what attempts report.

use jiff::Timestamp;
use muleteer_core::{AttemptEvent, Event, Fault, FaultKind, Message, Outcome, Reply};
use muleteer_routing::Candidate;
use tokio::sync::oneshot;

use super::{Ending, Run, Step, StepNo};
use crate::host::Mail;
use crate::ladder::FaultClass;

impl Run<'_> {
    pub(crate) fn receive(&mut self, step: StepNo, mail: Mail, now: Timestamp) {
        self.now = now;
        match mail {
            Mail::Event(event, receipt) => {
                self.take_event(step, event);
                self.effects.receipts.push(receipt);
            }
            Mail::Spawn(spec, reply) => self.ask_child(step, *spec, reply),
            Mail::Ended(outcome) => self.take_outcome(step, *outcome),
        }
    }

    fn take_event(&mut self, number: StepNo, event: AttemptEvent) {
        let Some(step) = self.steps.get_mut(&number) else { return };
        let id = step.id.clone();
        step.work.apply(&event);
        self.outlay.add(event.usage());
        if let AttemptEvent::Inspected(found) = &event {
            step.inspection = Some(found.clone());
        }
        let Some(attempt) = &mut step.attempt else { return };
        match &event {
            AttemptEvent::Notice(text) => return self.notice(text.clone()),
            AttemptEvent::Said { message: Message::Assistant(_), .. } => self.turn_finished(number),
            AttemptEvent::Said { .. } | AttemptEvent::Inspected(_)
                if std::mem::take(&mut attempt.has_changed_files) =>
            {
                self.note_removed_files();
            }
            AttemptEvent::ToolStarted { mutates: true, .. } => {
                attempt.has_changed_files = true;
                // The tool waits for its receipt, so this is durable before any file changes.
                if self.saved.discard() {
                    self.record(Event::SavedDiscarded);
                }
            }
            _ => {}
        }
        self.record(Event::Progress { step: id, event });
    }

    fn turn_finished(&mut self, number: StepNo) {
        let Some(step) = self.steps.get_mut(&number) else { return };
        step.climb.progressed();
        let was_probe =
            step.attempt.as_mut().is_some_and(|attempt| std::mem::take(&mut attempt.probe));
        let Some(candidate) = step.candidate().cloned() else { return };
        if was_probe {
            self.update_health(|board| board.recover(&candidate));
        }
        let provider = candidate.provider();
        let limit = self.health.board(self.now).throttle(provider).map(|throttle| throttle.limit);
        if self.seats.count_turn(provider, limit) {
            self.update_health(|board| board.speed_up(provider));
        }
    }

    fn take_outcome(&mut self, number: StepNo, Outcome { result, history, changes }: Outcome) {
        self.running -= 1;
        self.seats.leave(number);
        let Some(step) = self.steps.get_mut(&number) else { return };
        let (Some(candidate), Some(attempt)) = (step.candidate().cloned(), step.attempt.take())
        else {
            return;
        };
        (step.work.state.history, step.held_reply) = (history, None);
        let fault = result.as_ref().err();
        step.work.ended(&changes, fault);
        if fault.is_some_and(|fault| fault.kind == FaultKind::RateLimit) {
            step.climb.limited(self.seats.turns_at(candidate.provider()));
        }
        if let (Some(fault), Some(routes)) = (fault, &step.routes) {
            step.climb.failed(attempt.place, &routes.candidates, fault.clone());
        }
        // The changes of an attempt on another machine arrive only now.
        let has_changed_files = attempt.has_changed_files || !changes.files.is_empty();
        let event = Event::AttemptEnded { step: step.id.clone(), fault: fault.cloned(), changes };
        self.record(event);
        self.tell_health(&candidate, fault, attempt.probe);
        if has_changed_files {
            self.note_removed_files();
        }

        let Err(fault) = result else { return self.finish(number, result) };
        match FaultClass::of(fault.kind) {
            FaultClass::StepFailed => self.escalate(number, fault),
            FaultClass::Fatal => self.halt(number, fault),
            // It stays unfinished, and the next pass continues it.
            _ if self.ending.is_some() => {}
            FaultClass::RunEnding => match self.overspent() {
                Some(limit) => self.end_with(Ending::Paused(limit, None)),
                None if fault.kind == FaultKind::Fleet => {
                    self.end_with(Ending::Paused(fault, None))
                }
                None => self.halt(number, fault),
            },
            FaultClass::Transient
            | FaultClass::Account
            | FaultClass::Unfit
            | FaultClass::TooSmall => self.dispatch(number),
        }
    }

    fn tell_health(&mut self, candidate: &Candidate, fault: Option<&Fault>, was_probe: bool) {
        if fault.is_none() && !was_probe {
            return;
        }
        let (provider, now) = (candidate.provider(), self.now);
        let others = self.seats.busy_at(provider);
        self.update_health(|board| {
            if was_probe {
                board.end_probe(candidate);
            }
            if let Some(fault) = fault {
                board.fail(candidate, fault, was_probe, now);
                if fault.kind == FaultKind::RateLimit {
                    board.slow_down(provider, others, now);
                }
            }
        });
    }

    pub(super) fn child_ended(&mut self, parent: StepNo, reply: (oneshot::Sender<Reply>, Reply)) {
        let Some(step) = self.steps.get_mut(&parent) else { return };
        step.children -= 1;
        if step.children > 0 {
            return self.effects.replies.push(reply);
        }
        self.effects.replies.extend(step.held_reply.replace(reply));
        self.rejoin(parent);
    }

    /// Gives a parent its last child's slot and answer, so that it never queues behind new work.
    pub(super) fn rejoin(&mut self, parent: StepNo) {
        let Some(step) = self.steps.get_mut(&parent) else { return };
        let (Some(candidate), true) = (step.candidate(), step.held_reply.is_some()) else { return };
        let provider = candidate.provider();
        let is_full =
            self.seats.busy_at(provider) >= self.health.board(self.now).capacity(candidate);
        // Nobody is called from the line once the run is ending, and the answer is paid for.
        if is_full && self.ending.is_none() {
            return self.seats.queue_for(parent, provider);
        }
        self.seats.sit(parent, Some(provider));
        self.effects.replies.extend(step.held_reply.take());
    }
}

impl Step {
    /// The route of the attempt that is running.
    fn candidate(&self) -> Option<&Candidate> {
        self.routes.as_ref()?.candidates.get(self.attempt?.place)
    }
}
