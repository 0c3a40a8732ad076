//! Tells a fleet that is busy from one that has no worker.
//!
//! Temporal's list of pollers keeps the dead for five minutes. But only a living worker can answer
//! a query, and it does so however many of its slots are taken.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use temporalio_client::WorkflowQueryOptions;

use crate::workflow::{Handle, LegWorkflow};

/// How long a sign of life counts, and how long a query may take.
const SPELL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct WorkerLiveness {
    sighting: Mutex<Option<Sighting>>,
    /// One leg asks for all that are waiting.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
enum Sighting {
    SeenAt(Instant),
    MissingSince(Instant),
}

impl WorkerLiveness {
    pub(super) fn saw_worker(&self) {
        *self.sighting() = Some(Sighting::SeenAt(Instant::now()));
    }

    /// For how long no worker has answered, if none does. `waiting` is a leg that has none.
    pub(super) async fn absence(&self, waiting: &Handle) -> Option<Duration> {
        let is_fresh =
            matches!(*self.sighting(), Some(Sighting::SeenAt(at)) if at.elapsed() < SPELL);
        if !is_fresh && let Ok(_turn) = self.asking.try_lock() {
            let asked = Instant::now();
            let query = waiting.query(LegWorkflow::receipt, (), WorkflowQueryOptions::default());
            let is_answered = matches!(tokio::time::timeout(SPELL, query).await, Ok(Ok(_)));
            let mut sighting = self.sighting();
            *sighting = match *sighting {
                _ if is_answered => Some(Sighting::SeenAt(Instant::now())),
                Some(Sighting::SeenAt(at)) if at < asked => Some(Sighting::MissingSince(asked)),
                known => known.or(Some(Sighting::MissingSince(asked))),
            };
        }
        match *self.sighting() {
            Some(Sighting::MissingSince(then)) => Some(then.elapsed()),
            _ => None,
        }
    }

    fn sighting(&self) -> std::sync::MutexGuard<'_, Option<Sighting>> {
        self.sighting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a leg can reach the server and the remote.
pub(super) enum Reach {
    Since(Instant),
    LostAt(Instant),
}

impl Reach {
    /// Notes whether they were just reached, and says for how long that has been so.
    pub(super) fn note(&mut self, is_reached: bool) -> Duration {
        match (&*self, is_reached) {
            (Self::Since(then), true) | (Self::LostAt(then), false) => return then.elapsed(),
            (_, true) => *self = Self::Since(Instant::now()),
            (_, false) => *self = Self::LostAt(Instant::now()),
        }
        Duration::ZERO
    }
}
