//! The host of an attempt on a worker. It turns events into reports, and pushes them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use muleteer_contract::Bases;
use muleteer_core::{AttemptEvent, Fault, Flow, Host, Message, Patch, Place, Reply, StepSpec};
use muleteer_workspace::snapshots::Tree;
use parking_lot::Mutex;
use temporalio_client::WorkflowQueryOptions;
use temporalio_sdk::activities::ActivityContext;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::baseline;
use super::translation::Translation;
use crate::declared;
use crate::log::{Mark, Report, SegmentEnd, to_json};
use crate::store::{GitId, GitStore};
use crate::workflow::SegmentWorkflow;

/// The least time between two pushes, unless the agent is waiting for one.
const PUSH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a push is retried. Giving up loses turns that are paid for.
const PUSH_TIMEOUT: Duration = Duration::from_mins(5);
/// How long a metered segment waits for a receipt, before it frees its slot for others.
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(60);
const RECEIPT_POLL: Duration = Duration::from_millis(100);
/// How long the calls of one turn have to ask for their children, which then run together.
const SPAWN_WINDOW: Duration = Duration::from_millis(100);

pub(super) struct WorkerHost {
    pub(super) context: ActivityContext,
    pub(super) store: Arc<GitStore>,
    /// The segment's ref.
    pub(super) name: String,
    /// Where the ref is on the remote.
    pub(super) tip: watch::Sender<GitId>,
    pub(super) translation: Translation,
    pub(super) place: Place,
    pub(super) bases: Bases,
    pub(super) is_metered: bool,
    /// The last segment ended at a `spawn`.
    pub(super) awaited_children: bool,
    pub(super) tree: tokio::sync::Mutex<Tree>,
    pub(super) state: Mutex<HostState>,
    /// Asks for a push now.
    pub(super) urgent: Notify,
    /// Stops the attempt.
    pub(super) stop: CancellationToken,
}

#[derive(Default)]
pub(super) struct HostState {
    /// The conversation, as the coordinator will have it.
    pub(super) history: Vec<Message>,
    /// How many events the segment has had, in every delivery.
    pub(super) events: usize,
    /// The files at the last checkpoint.
    pub(super) files: GitId,
    /// Each finished child's prompt and reply.
    pub(super) replies: Vec<(String, Reply)>,
    /// The children that the agent is asking for now.
    pub(super) children: Vec<StepSpec>,
    pub(super) unsent: Vec<AttemptEvent>,
    /// How many of the `unsent` events the last checkpoint covers, if that is unsent too.
    pub(super) unsent_checkpoint: Option<usize>,
    /// `Some` if a tool may have changed files since the last checkpoint. Holds the files that the
    /// tools named.
    pub(super) touched: Option<Vec<PathBuf>>,
    /// Something was paid for since the last receipt.
    pub(super) has_spent: bool,
    /// Why the segment's reports are incomplete, if they are.
    pub(super) failure: Option<Fault>,
}

#[async_trait]
impl Host for WorkerHost {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        self.record(event).await.unwrap_or_else(|fault| {
            self.fail(fault);
            Flow::Pause
        })
    }

    async fn spawn(&self, child: StepSpec) -> Reply {
        let child = self.translation.outward(&child)?;
        {
            let mut state = self.state.lock();
            match state.replies.iter().position(|(prompt, _)| *prompt == child.prompt) {
                Some(place) => return self.translation.inward(&state.replies.remove(place).1)?,
                None => state.children.push(child),
            }
        }
        sleep(SPAWN_WINDOW).await;
        self.stop.cancel();
        std::future::pending().await
    }

    fn awaited_children(&self) -> bool {
        self.awaited_children
    }

    async fn cancelled(&self) {
        tokio::select! {
            () = self.stop.cancelled() => {}
            () = self.context.cancelled() => {}
        }
    }
}

impl WorkerHost {
    /// Queues an event that already has the coordinator's paths. Returns whether a checkpoint is
    /// due.
    pub(super) fn add(&self, event: AttemptEvent) -> bool {
        let mut state = self.state.lock();
        state.has_spent |= event.usage().tokens.total() > 0;
        let changed_history = event.update_history(&mut state.history);
        state.events += 1;
        state.unsent.push(event);
        changed_history && Message::open_calls(&state.history).is_empty()
    }

    /// Pushes new events at intervals, until `done`.
    pub(super) async fn keep_pushing(&self, done: &CancellationToken) {
        loop {
            tokio::select! {
                biased;
                () = done.cancelled() => return,
                () = self.urgent.notified() => {}
                () = sleep(PUSH_INTERVAL) => {}
            }
            if let Err(fault) = self.push(None).await {
                return self.fail(fault);
            }
        }
    }

    /// Pushes the segment's end with the current files. The `written` files are sent even if
    /// ignored.
    pub(super) async fn end(
        &self,
        ending: SegmentEnd,
        written: Vec<PathBuf>,
        patches: BTreeMap<String, Patch>,
    ) -> Result<(), Fault> {
        let files = self.snapshot(written).await?;
        self.push(Some((Mark::End(ending, patches), files))).await
    }

    /// Must not be cancelled or run twice at once, or `tip` would no longer match the remote.
    pub(super) async fn push(&self, end: Option<(Mark, GitId)>) -> Result<(), Fault> {
        let (mut events, checkpoint, files) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.unsent), state.unsent_checkpoint.take(), state.files.clone())
        };
        let mut reports = Vec::new();
        if let Some(covered) = checkpoint {
            let events = events.drain(..covered).collect();
            reports.push((Report { events, mark: Some(Mark::Checkpoint) }, files.clone()));
        }
        match end {
            Some((mark, files)) => reports.push((Report { events, mark: Some(mark) }, files)),
            None if events.is_empty() => {}
            None => reports.push((Report { events, mark: None }, files)),
        }
        let from = self.tip.borrow().clone();
        let mut tip = from.clone();
        for (report, files) in reports {
            tip = self.store.commit(&files, &[&tip], &to_json(&report)?).await?;
        }
        if tip == from {
            return Ok(());
        }
        let began = Instant::now();
        while let Err(fault) = self.store.push(&self.name, &from, &tip).await {
            if began.elapsed() > PUSH_TIMEOUT || self.context.is_cancelled() {
                return Err(fault);
            }
            sleep(PUSH_INTERVAL + began.elapsed() / 10).await;
        }
        self.tip.send_replace(tip);
        Ok(())
    }

    async fn record(&self, mut event: AttemptEvent) -> Result<Flow, Fault> {
        match &mut event {
            // These events name a snapshot store that only this worker has. The coordinator takes
            // its own snapshots.
            AttemptEvent::Tree(_) => return Ok(Flow::Continue),
            AttemptEvent::Baseline(files) => *files = baseline::portable(files, &self.bases).await,
            AttemptEvent::ToolStarted { mutates: true, subject, .. } => {
                let named = declared::inside(&self.place, Path::new(subject));
                let file = named.filter(|path| !self.place.root.join(path).is_dir());
                self.state.lock().touched.get_or_insert_default().extend(file);
            }
            _ => {}
        }
        let precedes_request =
            !matches!(event, AttemptEvent::Said { message: Message::Assistant(_), .. });
        if !self.add(self.translation.outward(&event)?) {
            return Ok(Flow::Continue);
        }
        self.checkpoint().await?;
        if self.is_metered && precedes_request && self.state.lock().has_spent {
            return Ok(self.await_receipt().await);
        }
        Ok(Flow::Continue)
    }

    async fn checkpoint(&self) -> Result<(), Fault> {
        let touched = self.state.lock().touched.take();
        let files = match touched {
            Some(named) => Some(self.snapshot(named).await?),
            None => None,
        };
        let mut state = self.state.lock();
        state.unsent_checkpoint = Some(state.unsent.len());
        if let Some(files) = files {
            state.files = files;
        }
        Ok(())
    }

    async fn snapshot(&self, written: Vec<PathBuf>) -> Result<GitId, Fault> {
        let mut tree = self.tree.lock().await;
        tree.include(written);
        Ok(tree.capture().await?.to_string())
    }

    async fn await_receipt(&self) -> Flow {
        self.urgent.notify_one();
        let Some(handle) = self.context.workflow_handle::<SegmentWorkflow>() else {
            return Flow::Pause;
        };
        let (events, began) = (self.state.lock().events, Instant::now());
        while began.elapsed() < RECEIPT_TIMEOUT {
            sleep(RECEIPT_POLL + began.elapsed() / 10).await;
            let query = handle.query(SegmentWorkflow::receipt, (), WorkflowQueryOptions::default());
            match timeout(RECEIPT_TIMEOUT / 10, query).await {
                Ok(Ok(receipt)) if receipt.events < events => {}
                Ok(Ok(receipt)) if receipt.may_spend => {
                    self.state.lock().has_spent = false;
                    return Flow::Continue;
                }
                Ok(Ok(_)) => break,
                Ok(Err(_)) | Err(_) => {}
            }
        }
        Flow::Pause
    }

    fn fail(&self, fault: Fault) {
        self.state.lock().failure.get_or_insert(fault);
        self.stop.cancel();
    }
}
