//! Takes in what attempts report.

use muleteer_core::{AttemptEvent, Event, FaultKind, Message, Outcome};
use muleteer_routing::health::HealthChange;

use super::agenda::Task;
use super::reuse::declared_files;
use super::{FileQuery, Run, StepNo};

impl Run<'_> {
    pub(super) fn take_event(&mut self, number: StepNo, event: AttemptEvent) {
        let Some(step) = self.steps.get_mut(number) else { return };
        let id = step.id.clone();
        step.work.apply_except_history(&event);
        self.spending.add(event.usage());
        if let AttemptEvent::Inspected(found) = &event {
            step.last_inspection = Some(found.clone());
        }
        let Some(attempt) = &mut step.attempt else { return };
        match &event {
            AttemptEvent::Notice(text) => return self.out.notice(text.clone()),
            AttemptEvent::Warning(text) => self.out.notice(format!("step {id}: {text}")),
            AttemptEvent::Said { message: Message::Assistant(_), .. } => self.count_turn(number),
            AttemptEvent::Said { .. } | AttemptEvent::Inspected(_)
                if std::mem::take(&mut attempt.may_have_changed_files) =>
            {
                self.look_for_removed_files();
            }
            AttemptEvent::ToolStarted { mutates: true, .. } => {
                attempt.may_have_changed_files = true;
                // The tool waits for its receipt, so this is durable before any file changes.
                if self.reuse.saved.discard() {
                    self.out.record(Event::SavedDiscarded);
                }
            }
            _ => {}
        }
        self.agenda.push(Task::Record(Event::Progress { step: id, event }));
    }

    /// A finished turn shows that its route works.
    fn count_turn(&mut self, number: StepNo) {
        let Some(step) = self.steps.get_mut(number) else { return };
        step.retry.progressed();
        let was_probe = step.attempt.as_mut().is_some_and(|it| std::mem::take(&mut it.is_probe));
        let Some(candidate) = step.running_on() else { return };
        let provider = candidate.provider();
        let throttle = self.routes.board.throttle(provider).map(|throttle| throttle.limit);
        let should_ease = self.scheduler.count_turn(provider, throttle);
        let changes = [
            was_probe.then(|| HealthChange::ProbeAnswered(candidate.clone())),
            should_ease.then(|| HealthChange::EaseThrottle(provider.to_owned())),
        ];
        changes.into_iter().flatten().for_each(|change| self.change_health(change));
    }

    pub(super) fn take_outcome(&mut self, number: StepNo, outcome: Outcome) {
        let Outcome { result, history, changes } = outcome;
        self.steps.running_attempts -= 1;
        self.scheduler.release(number);
        let Some(step) = self.steps.get_mut(number) else { return };
        let (Some(routes), Some(attempt)) = (&step.routes, step.attempt.take()) else { return };
        let (candidate, fault) = (&routes.candidates[attempt.candidate], result.as_ref().err());

        (step.work.state.history, step.held_reply) = (history, None);
        step.work.ended(&changes, fault);
        if let Some(fault) = fault {
            if fault.kind == FaultKind::RateLimit {
                step.retry.rate_limited(self.scheduler.turns_at(candidate.provider()));
            }
            step.retry.failed(attempt.candidate, &routes.candidates, fault.clone());
        }
        let health_change =
            (fault.is_some() || attempt.is_probe).then(|| HealthChange::AttemptEnded {
                candidate: candidate.clone(),
                fault: fault.cloned(),
                was_probe: attempt.is_probe,
                others: self.scheduler.busy_at(candidate.provider()),
            });
        let paths_to_watch = declared_files(step.contract().filter(|_| fault.is_none()));
        let paths = paths_to_watch.map(str::to_owned).collect();
        // The changes of an attempt on another machine arrive only now.
        let may_have_changed_files = attempt.may_have_changed_files || !changes.files.is_empty();

        let (step, fault) = (step.id.clone(), fault.cloned());
        self.out.record(Event::AttemptEnded { step, fault, changes });
        if let Some(change) = health_change {
            self.change_health(change);
        }
        if may_have_changed_files {
            self.look_for_removed_files();
        }
        self.agenda.query_files(FileQuery { paths, worktree: None });
        self.agenda.push(Task::FollowOutcome(number, result));
    }
}
