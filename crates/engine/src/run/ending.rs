//! When a pass is over, and with what status.

use jiff::Timestamp;
use muleteer_core::{CallId, Event, Fault, FaultKind, RunStatus};
use serde_json::Value;

use super::Run;
use crate::Selector;

/// How many steps a message names.
const STEPS_NAMED: usize = 10;

/// Why a pass is ending.
pub(super) enum Ending {
    /// A step needs more than the run may spend, or the source waits for the user. Running steps finish first.
    Paused(Fault, Option<Timestamp>),
    /// The user stopped it.
    Interrupted,
    /// The source has its result.
    Returned(Value),
    /// The source failed.
    Threw(Fault),
    /// A step cannot be done until the user mends something. Running steps finish first.
    Halted(Fault),
}

impl Ending {
    pub(super) fn of_source(end: Result<Value, Fault>) -> Self {
        match end {
            Ok(result) => Self::Returned(result),
            Err(Fault { kind: FaultKind::Cancelled, .. }) => Self::Interrupted,
            Err(fault) => Self::Threw(fault),
        }
    }

    /// A later reason replaces an earlier one only if it weighs more.
    fn weight(&self) -> u8 {
        match self {
            Self::Paused(..) => 0,
            Self::Interrupted => 1,
            Self::Returned(_) | Self::Threw(_) => 2,
            Self::Halted(_) => 3,
        }
    }

    fn lets_steps_finish(&self) -> bool {
        matches!(self, Self::Paused(..) | Self::Halted(_))
    }
}

impl Run<'_> {
    pub(crate) fn interrupt(&mut self) {
        self.end_with(Ending::Interrupted);
    }

    /// Starts nothing more.
    pub(super) fn end_with(&mut self, ending: Ending) {
        if !ending.lets_steps_finish() {
            self.source = None;
            self.effects.cancel = true;
        }
        if self.ending.as_ref().is_none_or(|earlier| ending.weight() > earlier.weight()) {
            self.ending = Some(ending);
        }
    }

    pub(super) fn note_unawaited(&mut self, calls: &[CallId], mut fault: Fault) {
        let steps =
            Vec::from_iter(calls.iter().filter_map(|call| Some(&*self.judged.get(call)?.0.0)));
        // A step beyond the range was never going to run.
        if steps.is_empty() && self.ranger.range.until.is_some() {
            return;
        }
        if !steps.is_empty() {
            let more = if steps.len() > STEPS_NAMED { ", and more" } else { "" };
            let named = steps[..steps.len().min(STEPS_NAMED)].join(", ");
            fault.message += &format!("; cancelled: {named}{more}");
        }
        self.unawaited = Some(fault);
    }

    /// The limit on spending that has been reached, if any.
    pub(super) fn overspent(&self) -> Option<Fault> {
        let (output, cost) = (self.outlay.output_tokens, self.outlay.cost);
        let (message, flag) = match (self.limits.max_output_tokens, self.limits.max_cost) {
            (Some(limit), _) if output >= limit => (
                format!("the run has used {output} output tokens, and its limit is {limit}"),
                "--max-output-tokens",
            ),
            (_, Some(limit)) if cost >= limit => {
                (format!("the run has cost ${cost:.4}, and its limit is ${limit}"), "--max-cost")
            }
            _ => return None,
        };
        Some(Fault::new(FaultKind::Budget, message).hint(self.raise(flag)))
    }

    pub(super) fn raise(&self, flag: &str) -> String {
        format!(
            "go on with `muleteer resume {} {flag} N`, where N is a higher limit for the whole run",
            self.identity.name
        )
    }

    /// A result is only worth reporting if the range was run, and was not cut short.
    fn within_range(&self, ending: Ending) -> Ending {
        match (ending, self.ranger.unreached()) {
            (Ending::Returned(_), Some(Selector(from))) => {
                let message =
                    format!("the script ended before it came to `{from}`, so nothing was run");
                Ending::Threw(
                    Fault::new(FaultKind::Usage, message)
                        .hint("with these answers it takes another path; start the range earlier"),
                )
            }
            (Ending::Returned(_), None) if self.ranger.range.until.is_some() => {
                Ending::Returned(Value::Null)
            }
            (ending, _) => ending,
        }
    }

    pub(super) fn end_if_over(&mut self) {
        if self.ending.is_none() && self.steps.is_empty() && self.chores == 0 {
            if self.ranger.has_cut_off {
                self.end_with(Ending::Returned(Value::Null));
            } else if self.armed.is_empty() {
                let fault = Fault::new(
                    FaultKind::Script,
                    "the script waits for something that can never happen",
                );
                self.end_with(Ending::Threw(fault));
            }
        }
        // Whatever still runs is a parent, waiting for a child that will not be started.
        self.effects.cancel |= self.ending.is_some() && self.seats.busy() == 0;
        let Some(ending) = self.ending.take_if(|_| self.running + self.chores == 0) else { return };

        let (status, result, error, resume_at) = match self.within_range(ending) {
            Ending::Returned(result) if self.lost_something || self.unawaited.is_some() => {
                (RunStatus::Partial, result, self.unawaited.take(), None)
            }
            Ending::Returned(result) => (RunStatus::Ok, result, None, None),
            Ending::Threw(fault) | Ending::Halted(fault) => {
                (RunStatus::Failed, Value::Null, Some(fault), None)
            }
            Ending::Paused(fault, resume_at) => {
                (RunStatus::Paused, Value::Null, Some(fault), resume_at)
            }
            Ending::Interrupted => (RunStatus::Interrupted, Value::Null, None, None),
        };
        self.record(Event::PassEnded { status, result, error, resume_at });
        self.effects.finished = true;
    }
}
