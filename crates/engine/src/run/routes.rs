//! Chooses among a step's routes, from their health and the step's own failures.

use jiff::Timestamp;
use muleteer_core::PassedOver;
use muleteer_routing::health::{HealthBoard, ProbePolicy};
use muleteer_routing::{Candidate, Router};

use super::scheduler::Scheduler;
use super::steps::Step;
use crate::ladder::{Next, RetryState};
use crate::{Admission, Limits};

pub(super) struct Routes<'a> {
    pub(super) admission: Admission<'a>,
    pub(super) allows_handoff: bool,
    /// A copy of the shared board. Only the driver changes the original.
    pub(super) board: HealthBoard,
    /// Whether the latest health change was applied.
    pub(super) was_changed: bool,
    probes: ProbePolicy,
    retries: u32,
    random: fastrand::Rng,
}

/// What a step should do next. Nothing has been changed yet.
pub(super) struct Choice {
    pub(super) next: Next,
    /// The step's retry state once it has done so.
    pub(super) retry: RetryState,
    pub(super) passed_over: Vec<PassedOver>,
    /// The route to try has no room for another attempt.
    pub(super) is_full: bool,
}

impl<'a> Routes<'a> {
    pub(super) fn new(
        router: &'a Router,
        limits: &Limits,
        resumed: bool,
        seed: u64,
        now: Timestamp,
    ) -> Self {
        Self {
            admission: Admission::new(router, limits.max_cost.is_some(), seed),
            allows_handoff: router.allows_handoff(),
            board: HealthBoard::default(),
            was_changed: false,
            probes: ProbePolicy { since: now, resumed },
            retries: limits.retries,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(super) fn pass_started_at(&self) -> Timestamp {
        self.probes.since
    }

    pub(super) fn choose(&mut self, step: &Step, scheduler: &Scheduler, now: Timestamp) -> Choice {
        let (candidates, jitter) = (step.candidates(), self.random.f64());
        let availability = |candidate| self.board.availability(candidate, now, self.probes);
        let availabilities = Vec::from_iter(candidates.iter().map(availability));
        let mut retry = step.retry.clone();
        let next = retry.next(&availabilities, self.retries, now, jitter);
        let (passed_over, is_full) = match next {
            Next::Try { index, .. } => (
                retry.passed_over(index, candidates, &availabilities),
                self.is_full(&candidates[index], scheduler),
            ),
            _ => (Vec::new(), false),
        };
        Choice { next, retry, passed_over, is_full }
    }

    pub(super) fn is_full(&self, candidate: &Candidate, scheduler: &Scheduler) -> bool {
        scheduler.busy_at(candidate.provider()) >= self.board.capacity(candidate)
    }
}
