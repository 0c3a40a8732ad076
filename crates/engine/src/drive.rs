//! The loop around a run: wait, apply, journal, act.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt as _;
use jiff::Timestamp;
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{
    CallId, Changes, Conventions, Fault, FaultKind, Outcome, Place, Policy, Record, Reply, Source,
    Watchdogs,
};
use muleteer_journal::Writer;
use muleteer_routing::Router;
use muleteer_routing::health::Health;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::host::{Mail, Mailbox};
use crate::run::{Identity, Run, StepNo};
use crate::{Range, Saved};

const MAIL_PER_COMMIT: usize = 256;

/// What a run may use. Tokens and cost count over all its passes, and reused steps count as steps.
#[derive(Clone, Debug)]
pub struct Limits {
    /// Steps at once.
    pub concurrency: usize,
    /// Waits for a route, since a step's last finished turn.
    pub retries: u32,
    /// Turns in a step.
    pub max_turns: u32,
    /// Steps in the run.
    pub max_steps: usize,
    /// Output tokens in the run.
    pub max_output_tokens: Option<u64>,
    /// Dollars in the run.
    pub max_cost: Option<f64>,
    /// Sleep until spent quota returns, instead of pausing.
    pub wait_for_quota: bool,
    /// A step that misses its contract gives null, instead of halting the run.
    pub keep_going: bool,
    /// What an agent may not do too much of.
    pub watchdogs: Watchdogs,
}

/// Does the work of a source that takes time and needs no model.
#[async_trait]
pub trait Chores: Send + Sync {
    /// Does one chore. It must be safe to do again, and must return soon after `cancel` is cancelled.
    async fn perform(&self, chore: Value, cancel: &CancellationToken) -> Reply;
}

/// Everything that one pass of a run needs.
pub struct Engine<'a> {
    /// Asks for the steps.
    pub source: Box<dyn Source + 'a>,
    /// Chooses their routes.
    pub router: &'a Router,
    /// Knows which routes are unwell.
    pub health: Health,
    /// Carries them out.
    pub executor: Arc<dyn Executor>,
    /// Absent for a source that asks for none.
    pub chores: Option<Arc<dyn Chores>>,
    /// Where steps are carried out.
    pub place: Place,
    /// What they may do.
    pub policy: Arc<Policy>,
    /// What they may use.
    pub limits: Limits,
    /// How their contracts are read.
    pub conventions: Conventions,
    /// Which of them to run.
    pub range: Range,
    /// What earlier passes left.
    pub saved: Saved,
    /// What to tell the user first.
    pub notices: Vec<String>,
}

impl Engine<'_> {
    /// Runs one pass to its end, and shows `observe` each event once it is durable.
    ///
    /// Cancelling `interrupt` ends the pass as interrupted. No attempt is running when this returns.
    ///
    /// # Errors
    /// Only when the journal cannot be written. Any other end is told by the last event.
    pub async fn drive(
        self,
        journal: &mut Writer,
        interrupt: &CancellationToken,
        mut observe: impl FnMut(Record),
    ) -> Result<(), Fault> {
        let (outbox, mut inbox) = mpsc::unbounded_channel();
        let mut crew = Crew {
            executor: self.executor.clone(),
            chores: self.chores.clone(),
            under_way: JoinSet::new(),
            outbox,
            cancel: CancellationToken::new(),
            busy: 0,
        };
        let identity =
            Identity { name: journal.run().name.clone(), started_at: journal.run().started_at };
        let mut run = Run::start(self, identity, fastrand::u64(..), Timestamp::now());
        let mut batch = Vec::new();
        let mut interrupted = false;

        loop {
            let effects = run.proceed(Timestamp::now());
            if let Err(fault) = journal.append(&effects.records) {
                crew.dismiss(&mut inbox).await;
                return Err(fault);
            }
            effects.records.into_iter().for_each(&mut observe);
            if effects.finished {
                return Ok(());
            }
            if effects.cancel {
                crew.cancel.cancel();
            }
            // A send fails only if the attempt has stopped listening, which is its own affair.
            for receipt in effects.receipts {
                let _ = receipt.send(effects.flow);
            }
            for (parent, reply) in effects.replies {
                let _ = parent.send(reply);
            }
            for (step, attempt) in effects.attempts {
                crew.start(step, attempt);
            }
            for (call, chore) in effects.chores {
                crew.start_chore(call, chore);
            }

            tokio::select! {
                biased;
                () = interrupt.cancelled(), if !interrupted => {
                    interrupted = true;
                    run.interrupt();
                }
                Some(Ok((call, reply))) = crew.under_way.join_next() => {
                    run.chore_ended(call, reply, Timestamp::now());
                }
                _ = inbox.recv_many(&mut batch, MAIL_PER_COMMIT) => {}
                () = sleep_until(effects.wake_at) => {}
            }
            let now = Timestamp::now();
            for (step, mail) in batch.drain(..) {
                crew.busy -= usize::from(matches!(mail, Mail::Ended(_)));
                run.receive(step, mail, now);
            }
        }
    }
}

/// The attempts and chores that are running.
struct Crew {
    executor: Arc<dyn Executor>,
    chores: Option<Arc<dyn Chores>>,
    under_way: JoinSet<(CallId, Reply)>,
    outbox: mpsc::UnboundedSender<(StepNo, Mail)>,
    cancel: CancellationToken,
    busy: usize,
}

impl Crew {
    fn start(&mut self, step: StepNo, attempt: Attempt) {
        self.busy += 1;
        let executor = self.executor.clone();
        let host =
            Arc::new(Mailbox { step, outbox: self.outbox.clone(), cancel: self.cancel.clone() });
        tokio::spawn(async move {
            let outcome =
                AssertUnwindSafe(executor.attempt(attempt, host.clone())).catch_unwind().await;
            host.send(Mail::Ended(Box::new(outcome.unwrap_or_else(|_| panicked()))));
        });
    }

    fn start_chore(&mut self, call: CallId, chore: Value) {
        let (chores, cancel) = (self.chores.clone(), self.cancel.clone());
        self.under_way.spawn(async move {
            let Some(chores) = chores else { return (call, Err(defect("chore"))) };
            let reply = AssertUnwindSafe(chores.perform(chore, &cancel)).catch_unwind().await;
            (call, reply.unwrap_or_else(|_| Err(defect("chore"))))
        });
    }

    /// Stops every attempt and chore and waits for it, recording nothing.
    async fn dismiss(mut self, inbox: &mut mpsc::UnboundedReceiver<(StepNo, Mail)>) {
        self.cancel.cancel();
        self.under_way.join_all().await;
        while self.busy > 0
            && let Some((_, mail)) = inbox.recv().await
        {
            self.busy -= usize::from(matches!(mail, Mail::Ended(_)));
        }
    }
}

fn panicked() -> Outcome {
    Outcome { result: Err(defect("attempt")), history: Vec::new(), changes: Changes::default() }
}

fn defect(work: &str) -> Fault {
    Fault::new(FaultKind::Internal, format!("a defect in Muleteer ended this {work}"))
        .hint("please report it")
}

async fn sleep_until(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    let wait =
        std::time::Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
    if wait.is_zero() {
        // Any sleep lasts until the timer's next tick.
        return tokio::task::yield_now().await;
    }
    // The timer stops while a laptop sleeps and the clock does not, so look at the clock now and then.
    tokio::time::sleep(wait.min(std::time::Duration::from_secs(30))).await;
}
