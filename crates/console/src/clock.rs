//! When a run's attempts ran and how each ended, for the report and the Control Center.

use jiff::{SignedDuration, Timestamp};
use muleteer_app::view::details::AttemptDetails;
use muleteer_core::{FaultKind, StepStatus};

/// A run's own time, which stands still between passes.
#[derive(Clone, Copy)]
pub(crate) struct Clock<'a> {
    passes: &'a [(Timestamp, Timestamp)],
}

impl<'a> Clock<'a> {
    pub(crate) fn new(passes: &'a [(Timestamp, Timestamp)]) -> Self {
        Self { passes }
    }

    pub(crate) fn length(self) -> SignedDuration {
        self.elapsed_at(Timestamp::MAX)
    }

    /// An attempt that never ended lasted until the end of its pass.
    pub(crate) fn length_of(self, attempt: &AttemptDetails) -> SignedDuration {
        let pass = self.passes.iter().rfind(|(start, _)| *start <= attempt.started_at);
        let end = attempt.ended_at.or(pass.map(|&(_, end)| end)).unwrap_or(attempt.started_at);
        attempt.started_at.duration_until(end).max(SignedDuration::ZERO)
    }

    /// The run's time that had passed by `at`.
    pub(crate) fn elapsed_at(self, at: Timestamp) -> SignedDuration {
        let within = |&(start, end): &(Timestamp, Timestamp)| {
            start.duration_until(at.min(end)).max(SignedDuration::ZERO)
        };
        self.passes.iter().map(within).sum()
    }
}

/// How an attempt ended, as a step status. `step` is the status of the attempt's step.
pub(crate) fn outcome(attempt: &AttemptDetails, step: StepStatus, is_last: bool) -> StepStatus {
    match (&attempt.fault, attempt.ended_at) {
        (Some(fault), _) if fault.kind == FaultKind::Cancelled => StepStatus::Cancelled,
        (Some(_), _) => StepStatus::Error,
        (None, Some(_)) => StepStatus::Ok,
        (None, None) if is_last && step == StepStatus::Running => StepStatus::Running,
        (None, None) => StepStatus::Cancelled,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_between_passes_is_left_out() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let passes = [(at(10), at(40)), (at(9000), at(9020))];
        let clock = Clock::new(&passes);
        assert_eq!((clock.elapsed_at(at(9005)).as_secs(), clock.length().as_secs()), (35, 50));
    }
}
