//! The host of a conversation or an attempt that belongs to no run.

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Fault, FaultKind, Flow, Host, Reply, StepSpec};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Keeps events in memory, where a run would journal them.
pub struct Recorder {
    events: Mutex<Vec<AttemptEvent>>,
    flow: Flow,
    interrupt: CancellationToken,
}

impl Recorder {
    /// Every event is answered with `flow`.
    pub fn new(flow: Flow, interrupt: CancellationToken) -> Self {
        Self { events: Mutex::default(), flow, interrupt }
    }

    /// The events since the last call.
    pub fn take(&self) -> Vec<AttemptEvent> {
        std::mem::take(&mut self.events.lock())
    }
}

/// A recorder that never pauses, and is never cancelled.
impl Default for Recorder {
    fn default() -> Self {
        Self::new(Flow::Continue, CancellationToken::new())
    }
}

#[async_trait]
impl Host for Recorder {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        self.events.lock().push(event);
        self.flow
    }

    async fn spawn(&self, _child: StepSpec) -> Reply {
        Err(Fault::new(FaultKind::Internal, "there is no run to hold a child"))
    }

    async fn cancelled(&self) {
        self.interrupt.cancelled().await;
    }
}
