//! The engine's end of the host seam: a mailbox.

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Fault, FaultKind, Flow, Host, Outcome, Reply, StepSpec};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::run::StepNo;

/// What an attempt sends to the engine.
pub(crate) enum Mail {
    Event(AttemptEvent, oneshot::Sender<Flow>),
    Spawn(Box<StepSpec>, oneshot::Sender<Reply>),
    Ended(Box<Outcome>),
}

/// One attempt's host. Each sender waits for its reply, which bounds the channel.
pub(crate) struct Mailbox {
    pub(crate) step: StepNo,
    pub(crate) outbox: mpsc::UnboundedSender<(StepNo, Mail)>,
    pub(crate) cancel: CancellationToken,
}

impl Mailbox {
    pub(crate) fn send(&self, mail: Mail) {
        // The engine outlives its attempts.
        let _ = self.outbox.send((self.step, mail));
    }
}

#[async_trait]
impl Host for Mailbox {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        let precedes_nothing = match &event {
            AttemptEvent::Tree(report) => report.open.is_empty(),
            event => matches!(event, AttemptEvent::Notice(_) | AttemptEvent::Project(_)),
        };
        let (receipt, recorded) = oneshot::channel();
        self.send(Mail::Event(event, receipt));
        match recorded.await {
            Ok(flow) => flow,
            // Nothing acts on it, and an attempt may give it while it clears up.
            Err(_) if precedes_nothing => Flow::Pause,
            // It is not durable, so nothing may act on it. The attempt is being cancelled.
            Err(_) => std::future::pending().await,
        }
    }

    async fn spawn(&self, child: StepSpec) -> Reply {
        let (reply, answered) = oneshot::channel();
        self.send(Mail::Spawn(Box::new(child), reply));
        // A child that halts the run never answers, and its parent must not work on without it.
        tokio::select! {
            biased;
            Ok(reply) = answered => reply,
            () = self.cancelled() => {
                Err(Fault::new(FaultKind::Cancelled, "the run ended before the child did"))
            }
        }
    }

    async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }
}
