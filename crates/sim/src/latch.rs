//! Lets a test decide when a reply is sent.

use tokio::sync::watch;

/// Holds replies back until it is released. It cannot be closed again.
#[derive(Clone, Debug, Default)]
pub struct Latch(watch::Sender<bool>);

impl Latch {
    /// A closed latch. Clones share its state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends every reply that the latch holds.
    pub fn release(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn released(&self) {
        // The channel cannot close while we hold its sender.
        let _ = self.0.subscribe().wait_for(|&released| released).await;
    }
}
