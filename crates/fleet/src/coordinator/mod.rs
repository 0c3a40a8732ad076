//! The executor that sends attempts to workers.

mod liveness;
mod record;
mod remote_attempt;
mod segment;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use muleteer_contract::{Attempt, Executor};
use muleteer_core::{Changes, Fault, FaultKind, Host, Outcome, Price};
use muleteer_executor::worktree::StepWorktree;
use muleteer_workspace::snapshots::Trees;
use muleteer_workspace::{Destination, Git, SecretFilter};
use temporalio_client::{Client, WorkflowTerminateOptions};
use tokio::time::timeout;

use self::liveness::WorkerLiveness;
use self::record::SegmentRecord;
use self::remote_attempt::RemoteAttempt;
use crate::store::{GitStore, Heads, Remote, Tree};
use crate::workflow::{REFS, SegmentWorkflow};
use crate::{Server, cannot};

/// How many refs of ended legs are deleted at once. A remote lists them all to every client.
const SWEEP: usize = 32;
/// How long a pass that is ending waits for Temporal, and then for the remote.
const TERMINATE_TIMEOUT: Duration = Duration::from_secs(5);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(60);

type Pricing = dyn Fn(&str) -> Option<Price> + Send + Sync;

/// What a coordinator needs to know of its run.
pub struct CoordinatorConfig {
    /// Where legs are queued.
    pub server: Server,
    /// Where their files pass.
    pub remote: Remote,
    /// How long to go without the server, the remote or any worker, before the run pauses.
    pub max_wait: Duration,
    /// The same for every pass of the run, and for no other run. It must be fit for a ref's name.
    pub id: String,
    /// Where to keep what the next pass needs.
    pub folder: PathBuf,
    /// Where in that each leg that is still out has a file, named by its step's key.
    pub records: PathBuf,
    /// Where to keep the files that steps replace without having seen them.
    pub replaced_folder: PathBuf,
    /// Where steps' worktrees are made.
    pub worktrees: PathBuf,
    /// Git with the user's sign-in to the remote.
    pub git: Git,
    /// Takes snapshots around what comes home.
    pub trees: Arc<Trees>,
    /// What must stay on this machine.
    pub filter: SecretFilter,
    /// Files, from the root, that earlier passes declared or wrote. Git may ignore them.
    pub produced: BTreeSet<PathBuf>,
    /// The skills that the program has every step load.
    pub skills: Vec<String>,
    /// What a model costs. A worker's own settings might say less, or nothing, and so break a budget.
    pub price: Box<Pricing>,
    /// The run has a limit on cost or tokens.
    pub is_metered: bool,
}

/// One pass's dealings with the fleet.
pub struct Coordinator {
    config: CoordinatorConfig,
    client: Client,
    store: GitStore,
    liveness: WorkerLiveness,
    /// By their roots. A snapshot or a merge holds its tree's lock.
    trees: Mutex<HashMap<PathBuf, SharedTree>>,
    heads: tokio::sync::Mutex<Heads>,
    /// The refs of legs that have been merged.
    spent: Mutex<Vec<String>>,
}

type SharedTree = Arc<tokio::sync::Mutex<SentTree>>;

/// A tree, and the last snapshot of it that was sent.
struct SentTree {
    tree: Tree,
    /// Its files and its commit. The next one is its child, so that git sends only the difference.
    sent: Option<(String, String)>,
}

#[async_trait]
impl Executor for Coordinator {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        if let Some(parent) = &attempt.spec.parent {
            attempt.place = parent.place.clone();
        }
        if attempt.spec.worktree {
            return self.attempt_in_worktree(attempt, &host).await;
        }
        RemoteAttempt::new(self, attempt, &host).run().await
    }
}

impl Coordinator {
    /// Connects to the server.
    pub async fn open(config: CoordinatorConfig) -> Result<Self, Fault> {
        let client = config.server.connect().await?;
        fs::create_dir_all(&config.records).map_err(cannot("create", &config.records))?;
        let folder = config.folder.join("depot");
        let store = GitStore::open(&config.git, &folder, config.remote.clone()).await?;
        Ok(Self {
            config,
            client,
            store,
            liveness: WorkerLiveness::default(),
            trees: Mutex::default(),
            heads: tokio::sync::Mutex::default(),
            spent: Mutex::default(),
        })
    }

    /// Stops any leg that is still out, and clears up. Such legs are kept for a resume, unless the run `is_over`.
    ///
    /// # Errors
    /// Refs are left on the remote.
    pub async fn close(&self, is_over: bool) -> Result<(), Fault> {
        let files = fs::read_dir(&self.config.records).into_iter().flatten().flatten();
        let out: Vec<SegmentRecord> =
            files.filter_map(|file| SegmentRecord::load(&file.path())).collect();
        join_all(out.iter().map(|record| self.terminate(record))).await;

        let kept = if is_over { &[] } else { out.as_slice() };
        let sweep = async {
            let mut names = self.store.list(&self.prefix()).await?;
            names.retain(|name| kept.iter().all(|record| record.name != *name));
            self.store.delete(&names).await
        };
        let swept = timeout(SWEEP_TIMEOUT, sweep).await.unwrap_or_else(|_| {
            Err(Fault::new(FaultKind::Fleet, "the git remote does not answer"))
        });
        if kept.is_empty() {
            let _ = fs::remove_dir_all(&self.config.folder);
        }
        swept.map_err(|fault| Fault {
            message: format!("refs are left under {}/: {fault}", self.prefix()),
            ..fault
        })
    }

    /// The worktree is made here, as in a local run, and travels as the project would.
    async fn attempt_in_worktree(&self, mut attempt: Attempt, host: &Arc<dyn Host>) -> Outcome {
        let CoordinatorConfig { git, worktrees, .. } = &self.config;
        let tree = match StepWorktree::enter(git, worktrees, &attempt, host.as_ref()).await {
            Ok(tree) => tree,
            Err(fault) => {
                let changes = Changes::default();
                return Outcome { result: Err(fault), history: attempt.state.history, changes };
            }
        };
        let moved = remote_attempt::move_to(&mut attempt, tree.place());
        let history = std::mem::take(&mut attempt.state.history);
        let asked = attempt.clone();
        let mut outcome = match moved {
            Ok(()) => {
                attempt.state.history = history;
                RemoteAttempt::new(self, attempt, host).run().await
            }
            Err(fault) => Outcome { result: Err(fault), history, changes: Changes::default() },
        };
        self.trees.lock().unwrap_or_else(PoisonError::into_inner).remove(&tree.place().root);
        tree.leave(&asked, &mut outcome.result, &mut outcome.changes, host.as_ref()).await;
        outcome
    }

    fn prefix(&self) -> String {
        format!("{REFS}{}", self.config.id)
    }

    fn tree(&self, root: &Path) -> SharedTree {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        match trees.entry(root.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let mut tree =
                    Tree::new(&self.store, root, self.config.filter.clone(), Destination::Worker);
                tree.want(self.config.produced.iter().cloned());
                place.insert(Arc::new(SentTree { tree, sent: None }.into())).clone()
            }
        }
    }

    /// Its worker, if it has one, learns of this from its next heartbeat.
    async fn terminate(&self, record: &SegmentRecord) {
        let handle = self.client.get_workflow_handle::<SegmentWorkflow>(record.workflow_id());
        // It has often ended already.
        let _ =
            timeout(TERMINATE_TIMEOUT, handle.terminate(WorkflowTerminateOptions::default())).await;
    }

    /// Called when a new ref is on the remote, so that the history which the old ones hold stays there.
    async fn sweep(&self) {
        let names = {
            let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
            if spent.len() < SWEEP {
                return;
            }
            std::mem::take(&mut *spent)
        };
        // `close` takes whatever this leaves.
        let _ = self.store.delete(&names).await;
    }
}
