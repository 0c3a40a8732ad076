//! Tells a fleet that is busy from one that has no worker.
//!
//! Temporal lists a dead worker among its pollers for five minutes. Only a live worker can answer a
//! query, and it does so however many of its slots are taken.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use temporalio_client::WorkflowQueryOptions;

use crate::workflow::{Handle, SegmentWorkflow};

/// How long a sign of life counts, and how long a query may take.
const LIVENESS_WINDOW: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct WorkerLiveness {
    presence: Mutex<Option<Presence>>,
    /// Lets one segment query on behalf of all that are waiting.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
enum Presence {
    SeenAt(Instant),
    MissingSince(Instant),
}

impl WorkerLiveness {
    pub(super) fn saw_worker(&self) {
        *self.presence.lock() = Some(Presence::SeenAt(Instant::now()));
    }

    /// For how long no worker has answered, if none does. `waiting` is a segment that has no
    /// worker.
    pub(super) async fn absence(&self, waiting: &Handle) -> Option<Duration> {
        let is_fresh = matches!(*self.presence.lock(), Some(Presence::SeenAt(at)) if at.elapsed() < LIVENESS_WINDOW);
        if !is_fresh && let Ok(_turn) = self.asking.try_lock() {
            let asked = Instant::now();
            let query =
                waiting.query(SegmentWorkflow::receipt, (), WorkflowQueryOptions::default());
            let is_answered =
                matches!(tokio::time::timeout(LIVENESS_WINDOW, query).await, Ok(Ok(_)));
            let mut presence = self.presence.lock();
            *presence = match *presence {
                _ if is_answered => Some(Presence::SeenAt(Instant::now())),
                Some(Presence::SeenAt(at)) if at < asked => Some(Presence::MissingSince(asked)),
                known => known.or(Some(Presence::MissingSince(asked))),
            };
        }
        match *self.presence.lock() {
            Some(Presence::MissingSince(then)) => Some(then.elapsed()),
            _ => None,
        }
    }
}

/// Whether the server and the remote can be reached.
pub(super) enum Connectivity {
    UpSince(Instant),
    DownSince(Instant),
}

impl Connectivity {
    /// Records whether they were just reached, and returns for how long that has been so.
    pub(super) fn update(&mut self, is_reached: bool) -> Duration {
        match (&*self, is_reached) {
            (Self::UpSince(then), true) | (Self::DownSince(then), false) => return then.elapsed(),
            (_, true) => *self = Self::UpSince(Instant::now()),
            (_, false) => *self = Self::DownSince(Instant::now()),
        }
        Duration::ZERO
    }
}
