//! Tells a fleet that is busy from one that has no worker.
//!
//! Temporal's list of pollers keeps the dead for five minutes. But only a living worker can answer
//! a query, and it does so however many of its slots are taken.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use temporalio_client::WorkflowQueryOptions;

use crate::workflow::{Handle, SegmentWorkflow};

/// How long a sign of life counts, and how long a query may take.
const LIVENESS_WINDOW: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct WorkerLiveness {
    presence: Mutex<Option<Presence>>,
    /// One leg asks for all that are waiting.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
enum Presence {
    SeenAt(Instant),
    MissingSince(Instant),
}

impl WorkerLiveness {
    pub(super) fn saw_worker(&self) {
        *self.presence() = Some(Presence::SeenAt(Instant::now()));
    }

    /// For how long no worker has answered, if none does. `waiting` is a leg that has none.
    pub(super) async fn absence(&self, waiting: &Handle) -> Option<Duration> {
        let is_fresh = matches!(*self.presence(), Some(Presence::SeenAt(at)) if at.elapsed() < LIVENESS_WINDOW);
        if !is_fresh && let Ok(_turn) = self.asking.try_lock() {
            let asked = Instant::now();
            let query =
                waiting.query(SegmentWorkflow::receipt, (), WorkflowQueryOptions::default());
            let is_answered =
                matches!(tokio::time::timeout(LIVENESS_WINDOW, query).await, Ok(Ok(_)));
            let mut presence = self.presence();
            *presence = match *presence {
                _ if is_answered => Some(Presence::SeenAt(Instant::now())),
                Some(Presence::SeenAt(at)) if at < asked => Some(Presence::MissingSince(asked)),
                known => known.or(Some(Presence::MissingSince(asked))),
            };
        }
        match *self.presence() {
            Some(Presence::MissingSince(then)) => Some(then.elapsed()),
            _ => None,
        }
    }

    fn presence(&self) -> std::sync::MutexGuard<'_, Option<Presence>> {
        self.presence.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a leg can reach the server and the remote.
pub(super) enum Connectivity {
    Since(Instant),
    LostAt(Instant),
}

impl Connectivity {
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
