//! Gives steps their slots and routes, and starts their attempts.

use jiff::Timestamp;
use muleteer_contract::Attempt;
use muleteer_core::{Event, Fault, FaultDetail, FaultKind, PassedOver};
use muleteer_routing::Candidate;
use muleteer_routing::health::{HealthBoard, RouteFailure};

use super::{Ending, Run, Running, Step, StepNo};
use crate::ladder::{Next, RetryState};

/// A look at the board from one step's point of view.
struct Choice {
    next: Next,
    climb: RetryState,
    passed_over: Vec<PassedOver>,
    /// The route to try has no room for another attempt.
    full: bool,
}

impl Run<'_> {
    pub(super) fn schedule(&mut self) {
        while self.ending.is_none()
            && let Some(step) = self.next_in_turn()
        {
            match self.steps.get(&step) {
                Some(Step { attempt: Some(_), .. }) => self.rejoin(step),
                Some(_) => self.dispatch(step),
                None => {}
            }
        }
    }

    fn next_in_turn(&mut self) -> Option<StepNo> {
        if self.waiting.first().is_some_and(|&(until, _)| until <= self.now) {
            return self.waiting.pop_first().map(|(_, step)| step);
        }
        let has_room = self.seats.taken() < self.limits.concurrency;
        has_room.then(|| self.seats.call_next().or_else(|| self.queue.pop_front()))?
    }

    /// Takes `number` down the ladder until it is running, waiting or over.
    pub(super) fn dispatch(&mut self, number: StepNo) {
        if let Some(limit) = self.overspent() {
            return self.end_with(Ending::Paused(limit, None));
        }
        let Some(candidates) = self.candidates(number) else { return };
        if self.steps.get(&number).is_some_and(Step::is_preflight) {
            // It calls no model, so health does not matter.
            return self.start_attempt(number, 0, false, Vec::new());
        }
        let Some(Choice { next, climb, passed_over, full }) = self.choose(number, &candidates)
        else {
            return;
        };
        if let Some(step) = self.steps.get_mut(&number) {
            step.climb = climb;
        }
        match next {
            Next::Try { place, .. } if full => {
                self.seats.queue_for(number, candidates[place].provider())
            }
            Next::Try { place, probe } => match self.needs_review(number, &candidates[place]) {
                Some(fault) => self.end_with(Ending::Paused(fault, None)),
                None => self.start_attempt(number, place, probe, passed_over),
            },
            Next::Wait(until) => self.wait(number, until),
            Next::Spent(block) => self.out_of_quota(number, block),
            Next::Halt(fault) => self.halt(number, fault),
            Next::Lose(fault) => self.finish(number, Err(fault)),
        }
    }

    /// Why `next` may not take the step over, if handoffs are off.
    fn needs_review(&self, number: StepNo, next: &Candidate) -> Option<Fault> {
        let step = self.steps.get(&number).filter(|step| step.was_tried && !self.allows_handoff)?;
        let (last, Some(fault)) = step.work.last.as_ref()? else { return None };
        (*last != next.route && step.work.state.progress.turns > 0).then(|| {
            let message = format!("step {} stopped halfway on {last}, and `handoff` is off: {fault}", step.id);
            let hint = format!("review its work with `muleteer logs {} {}`; a resume lets the next route take over", self.identity.name, step.id);
            Fault::new(fault.kind, message).detail(FaultDetail::HandoffOff).hint(hint)
        })
    }

    fn out_of_quota(
        &mut self,
        number: StepNo,
        RouteFailure { mut fault, since, until, .. }: RouteFailure,
    ) {
        if since < self.urgency.since {
            // Otherwise it reads as the answer to a request that this run never sent.
            fault.message = format!("in an earlier run, at {since:.0}, {fault}");
        }
        if self.limits.wait_for_quota {
            self.notice(format!("waiting until {until:.0} for quota: {fault}"));
            return self.wait(number, until);
        }
        let resume_at = fault.retry_after_ms.map(|_| until);
        self.end_with(Ending::Paused(fault, resume_at));
    }

    /// The step's routes, best first. The first time, this is where it may be turned away.
    fn candidates(&mut self, number: StepNo) -> Option<Vec<Candidate>> {
        let step = self.steps.get_mut(&number)?;
        if let Some(routes) = &step.routes {
            return Some(routes.candidates.clone());
        }
        if self.counted >= self.limits.max_steps {
            let message = format!(
                "the run has reached its limit of {}",
                muleteer_core::text::counted(self.limits.max_steps, "step")
            );
            self.end_with(Ending::Paused(
                Fault::new(FaultKind::Budget, message).hint(self.raise("--max-steps")),
                None,
            ));
            return None;
        }
        self.counted += 1;
        let escalation =
            step.work.escalated_for.as_ref().and_then(|_| self.admission.escalation(&step.spec));
        match escalation.unwrap_or_else(|| {
            step.given_routes.take().map_or_else(|| self.admission.admit(&step.spec), Ok)
        }) {
            Ok(mut routes) => {
                let notices = std::mem::take(&mut routes.notices);
                let candidates = step.routes.insert(routes).candidates.clone();
                notices.into_iter().for_each(|notice| self.notice(notice));
                Some(candidates)
            }
            Err(fault) => {
                self.halt(number, fault);
                None
            }
        }
    }

    fn choose(&mut self, number: StepNo, candidates: &[Candidate]) -> Option<Choice> {
        let climb = self.steps.get(&number)?.climb.clone();
        let busy: Vec<usize> =
            candidates.iter().map(|candidate| self.seats.busy_at(candidate.provider())).collect();
        let (now, urgency, retries, jitter) =
            (self.now, self.urgency, self.limits.retries, self.random.f64());
        let look = |board: &HealthBoard| {
            let standings: Vec<_> = candidates
                .iter()
                .map(|candidate| board.availability(candidate, now, urgency))
                .collect();
            let mut climb = climb.clone();
            let next = climb.next(&standings, retries, now, jitter);
            let (passed_over, full) = match next {
                Next::Try { place, .. } => (
                    climb.passed_over(place, candidates, &standings),
                    busy[place] >= board.capacity(&candidates[place]),
                ),
                _ => (Vec::new(), false),
            };
            Choice { next, climb, passed_over, full }
        };

        let choice = look(self.health.board(now));
        if !matches!(choice.next, Next::Try { probe: true, .. }) {
            return Some(choice);
        }
        // Another process may be about to probe too, so look again under the lock.
        Some(self.update_health(|board| {
            let choice = look(board);
            if let Choice { next: Next::Try { place, probe: true }, full: false, .. } = choice {
                board.start_probe(&candidates[place], std::process::id(), now);
            }
            choice
        }))
    }

    fn start_attempt(
        &mut self,
        number: StepNo,
        place: usize,
        probe: bool,
        mut passed_over: Vec<PassedOver>,
    ) {
        self.supersede_answers();
        let Some(step) = self.steps.get_mut(&number) else { return };
        let Some(routes) = &step.routes else { return };
        let candidate = &routes.candidates[place];
        step.attempt = Some(Running { place, probe, has_changed_files: false });
        passed_over.extend(routes.passed_over.iter().cloned());
        let continues = !step.work.state.history.is_empty();
        let takeover = step.work.takeover(&candidate.route);
        step.work.started(&candidate.route, continues);
        step.was_tried = true;
        let event = Event::AttemptStarted {
            step: step.id.clone(),
            route: candidate.route.clone(),
            group: routes.group.clone(),
            decided_by: routes.decided_by.clone(),
            passed_over,
            continues,
        };
        let attempt = Attempt {
            run: self.identity.name.clone(),
            step: step.id.clone(),
            key: crate::attempt_key(self.identity.started_at, &step.key),
            spec: step.spec.clone(),
            route: candidate.route.clone(),
            place: self.place.clone(),
            policy: self.policy.clone(),
            max_turns: self.limits.max_turns,
            watchdogs: self.limits.watchdogs,
            conventions: self.conventions.clone(),
            state: muleteer_core::StepState {
                takeover,
                history: std::mem::take(&mut step.work.state.history),
                ..step.work.state.clone()
            },
        };
        if let Some(source) = &mut self.source {
            source.attempted(&step.id, &candidate.route);
        }
        self.seats.sit(number, Some(candidate.provider()));
        self.record(event);
        self.running += 1;
        self.effects.attempts.push((number, attempt));
    }

    fn wait(&mut self, number: StepNo, until: Timestamp) {
        self.seats.sit(number, None);
        self.waiting.insert((until, number));
        // A step that only looks in on another's probe would fill the journal.
        if self.now.duration_until(until).as_millis() > 250
            && let Some(step) = self.steps.get(&number)
        {
            self.record(Event::StepWaiting { step: step.id.clone(), until });
        }
    }
}
