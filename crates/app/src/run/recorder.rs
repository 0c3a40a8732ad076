//! The host of a conversation or an attempt that belongs to no run.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Fault, FaultKind, Flow, Host, Reply, StepSpec};
use tokio_util::sync::CancellationToken;

/// Keeps events in memory, where a run would journal them.
pub(crate) struct Recorder {
    events: Mutex<Vec<AttemptEvent>>,
    flow: Flow,
    interrupt: CancellationToken,
}

impl Recorder {
    /// It answers every event with `flow`.
    pub(crate) fn new(flow: Flow, interrupt: CancellationToken) -> Self {
        Self { events: Mutex::default(), flow, interrupt }
    }

    /// The events since the last call.
    pub(crate) fn take(&self) -> Vec<AttemptEvent> {
        std::mem::take(&mut self.events.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// One that never pauses, and is never cancelled.
impl Default for Recorder {
    fn default() -> Self {
        Self::new(Flow::Continue, CancellationToken::new())
    }
}

#[async_trait]
impl Host for Recorder {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        self.events.lock().unwrap_or_else(PoisonError::into_inner).push(event);
        self.flow
    }

    async fn spawn(&self, _child: StepSpec) -> Reply {
        Err(Fault::new(FaultKind::Internal, "there is no run to hold a child"))
    }

    async fn cancelled(&self) {
        self.interrupt.cancelled().await;
    }
}
