//! Where a project's snapshots are kept, and what is kept out of them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_config::Folders;
use muleteer_core::{Attempt, AttemptEvent, Executor, Fault, Host, Key, Outcome, Secrets};
use muleteer_gate::Gate;
use muleteer_workspace::snapshots::{Censor, Purpose, Snapshots, Store, Tree};
use tokio::sync::OnceCell;

use crate::pi_runner::status;
use crate::run::assembly::Assembly;

/// Keeps back keys, and the files that no agent may read.
struct SecretFilter {
    gate: Gate,
    secrets: Secrets,
}

/// Records how the project stands before a pass's first attempt, so that a later pass can tell what has changed.
pub(crate) struct ProjectSnapshotFirst {
    executor: Arc<dyn Executor>,
    snapshots: Snapshots,
    taken: OnceCell<()>,
}

/// The store of the project at `root`.
pub(crate) fn store(folders: &Folders, root: &Path) -> Store {
    let name = Key::of(root.to_string_lossy().into());
    Store::new(folders.data.join("snapshots").join(name.as_str()))
}

impl Assembly {
    /// The snapshots of the project, in its own store.
    pub(crate) fn snapshots(&self) -> Result<Snapshots, Fault> {
        let (app, place) = (&self.app, &self.app.place);
        let gate = Gate::under(self.policy.clone(), self.machine(place).scope(place))?;
        let mut own = self.choices.operation.output.clone();
        own.extend(status::Files::of_run(self, None)?.map(|files| files.status));
        Ok(Snapshots {
            store: store(&app.folders, &place.root),
            project: place.root.clone(),
            git: app.git(),
            censor: Arc::new(SecretFilter { gate, secrets: self.secrets() }),
            excluded: Arc::new(move |path| own.contains(path) || status::is_own(path)),
        })
    }

    /// The snapshots of a throwaway copy of the project, in a store at `folder`.
    pub(crate) fn snapshots_in(&self, folder: PathBuf) -> Result<Snapshots, Fault> {
        Ok(Snapshots { store: Store::new(folder), ..self.snapshots()? })
    }
}

impl Censor for SecretFilter {
    fn withholds(&self, path: &Path) -> bool {
        // A grant lets an agent read a secret. A snapshot outlives the run, and a diff is passed on.
        muleteer_gate::is_named_as_secret(path)
            || self.gate.keeps_secret(&self.gate.scope().root.join(path))
    }

    fn find(&self, content: &[u8]) -> Vec<Range<usize>> {
        self.secrets.find(content)
    }

    fn keys(&self) -> Vec<&str> {
        self.secrets.values().collect()
    }
}

impl ProjectSnapshotFirst {
    pub(crate) fn new(executor: Arc<dyn Executor>, snapshots: Snapshots) -> Self {
        Self { executor, snapshots, taken: OnceCell::new() }
    }

    async fn take(&self, host: &dyn Host) {
        let mut tree = Tree::new(&self.snapshots, &self.snapshots.project, Purpose::Compare);
        let taken = async {
            tree.scan().await?;
            tree.snapshot().await
        };
        let event = match taken.await {
            Ok(snapshot) => AttemptEvent::Project(snapshot),
            // A step that only reads can do without it, and any other takes its own.
            Err(fault) => AttemptEvent::Notice(fault.message),
        };
        host.emit(event).await;
    }
}

#[async_trait]
impl Executor for ProjectSnapshotFirst {
    async fn attempt(&self, attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        self.taken.get_or_init(|| self.take(host.as_ref())).await;
        self.executor.attempt(attempt, host).await
    }
}
