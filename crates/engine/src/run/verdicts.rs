//! How a step ends: with its answer, with another try on a stronger route, lost, or halting the run.

use std::sync::Arc;

use muleteer_contract::Contract;
use muleteer_core::{CallId, Event, Fault, FaultKind, Reply};
use serde_json::Value;

use super::{Asker, Ending, Run, Step, StepNo};
use crate::ladder::{FaultClass, RetryState};

impl Run<'_> {
    /// The step itself has failed. It gets one try on the `escalate` route, if that could help.
    pub(super) fn escalate(&mut self, number: StepNo, fault: Fault) {
        let Some(step) = self.steps.get_mut(&number) else { return };
        let could_help = matches!(fault.kind, FaultKind::Contract | FaultKind::Watchdog)
            && step.work.escalated_for.is_none()
            && !step.contract.as_ref().is_some_and(|contract| contract.no_escalate);
        match could_help.then(|| self.admission.escalation(&step.spec)).flatten() {
            Some(Ok(routes)) => {
                (step.routes, step.climb, step.was_tried) =
                    (Some(routes), RetryState::default(), false);
                step.work.escalated(&fault);
                let step = step.id.clone();
                self.record(Event::StepEscalated { step, fault });
                // If the run is ending, the next pass takes it from here.
                if self.ending.is_none() {
                    self.dispatch(number);
                }
            }
            Some(Err(unusable)) => {
                self.notice(format!("steps cannot be escalated: {unusable}"));
                self.finish(number, Err(fault));
            }
            None => self.finish(number, Err(fault)),
        }
    }

    /// Ends a step, and tells whoever asked for it.
    pub(super) fn finish(&mut self, number: StepNo, mut result: Reply) {
        let Some(step) = self.steps.get(&number) else { return };
        if let Err(fault) = &mut result {
            if let (Some(first), false) =
                (&step.work.escalated_for, FaultClass::of(fault.kind) == FaultClass::StepFailed)
            {
                *fault = Fault {
                    message: format!("{first}; and then the escalation failed: {fault}"),
                    ..first.clone()
                };
            }
            if step.is_bound() && !self.limits.keep_going {
                return self.halt(number, fault.clone());
            }
        }
        let Some(step) = self.retire(number, &result) else { return };
        let reply = step.reply(&result);
        match step.asker {
            Asker::Parent(parent, sender) => self.child_ended(parent, (sender, result)),
            Asker::Source(call) => {
                match result {
                    Ok(_) => self.keys.answered(step.key),
                    Err(_) => self.keys.lost(&step.key),
                }
                self.settle(call, reply);
            }
        }
    }

    /// Ends a step that the run cannot do without. Its asker is never told.
    pub(super) fn halt(&mut self, number: StepNo, mut fault: Fault) {
        if let Some(step) = self.retire(number, &Err(fault.clone())).filter(Step::is_bound) {
            fault.message = format!("step {} did not meet its contract: {fault}", step.id);
        }
        self.end_with(Ending::Halted(fault));
    }

    /// Records the source's verdict on the step that it asked for as `call`, unless that is no news.
    pub(super) fn judge(&mut self, call: CallId, passed: bool) {
        if let Some((step, known)) = self.judged.get_mut(&call)
            && known.replace(passed) != Some(passed)
        {
            let step = step.clone();
            self.record(Event::StepJudged { step, passed });
        }
    }

    fn retire(&mut self, number: StepNo, result: &Reply) -> Option<Step> {
        let step = self.steps.remove(&number)?;
        self.seats.leave(number);
        self.spent = self.spent.saturating_add(step.work.output_tokens);
        self.lost_something |= result.is_err();
        match result {
            Ok(answer) => {
                self.watch_files(step.contract.as_deref());
                self.record(Event::StepAnswered {
                    step: step.id.clone(),
                    answer: Arc::new(answer.clone()),
                    spent: self.spent,
                });
            }
            Err(fault) => {
                let blocked = step.is_bound()
                    && matches!(fault.kind, FaultKind::Contract | FaultKind::MissingInput);
                self.record(Event::StepLost {
                    step: step.id.clone(),
                    fault: fault.clone(),
                    blocked,
                });
            }
        }
        Some(step)
    }
}

impl Step {
    /// Whether later steps may rely on what it leaves on disk, so that its failure halts the run.
    fn is_bound(&self) -> bool {
        self.inspection.is_some()
            || self.contract.as_ref().is_some_and(|contract| contract.is_binding())
    }

    /// What its `agent()` gives or throws.
    fn reply(&self, result: &Reply) -> Reply {
        match (result, &self.inspection) {
            (Err(_), Some(inspection)) if self.is_preflight() => {
                Ok(Contract::preflight_answer(&inspection.files))
            }
            (Err(fault), _)
                if self.is_bound() || FaultClass::of(fault.kind) != FaultClass::StepFailed =>
            {
                Ok(Value::Null)
            }
            _ => result.clone(),
        }
    }

    pub(super) fn is_preflight(&self) -> bool {
        self.contract.as_ref().is_some_and(|contract| contract.preflight.is_some())
    }
}
