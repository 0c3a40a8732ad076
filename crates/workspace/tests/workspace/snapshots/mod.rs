//! A run with snapshots, for the tests of tracking and restoring.

mod merging;
mod restoring;
mod tracking;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Edit, Event, Flow, Host, Record, Reply, StepId, StepSpec};
use muleteer_workspace::snapshots::{History, Restore, Restored, Snapshots, Store, Tracker, Trees};

use crate::{Bed, secret_filter, sh};

/// A run in a bed, with its journal in memory.
pub(crate) struct Run {
    pub(crate) bed: Bed,
    pub(crate) snapshots: Snapshots,
    trees: Arc<Trees>,
    events: Arc<Mutex<Vec<Event>>>,
}

struct StepHost(StepId, Arc<Mutex<Vec<Event>>>);

#[async_trait]
impl Host for StepHost {
    async fn emit(&self, event: AttemptEvent) -> Flow {
        // Through JSON, as in the journal.
        let event =
            serde_json::to_string(&Event::Progress { step: self.0.clone(), event }).unwrap();
        self.1.lock().unwrap().push(serde_json::from_str(&event).unwrap());
        Flow::Continue
    }

    async fn spawn(&self, _: StepSpec) -> Reply {
        unreachable!()
    }

    async fn cancelled(&self) {
        std::future::pending().await
    }
}

impl Run {
    pub(crate) fn new(script: &str) -> Self {
        let bed = Bed::new(script);
        let snapshots = Snapshots {
            store: Store::new(bed.base.join("store")),
            project: bed.root.clone(),
            git: bed.git.clone(),
            filter: secret_filter(&bed.root, "private"),
            excluded: Arc::new(|_| false),
        };
        let trees = Trees::new(snapshots.clone(), "run".into(), &History::new(&bed.root));
        Self { bed, snapshots, trees, events: Arc::default() }
    }

    pub(crate) fn step(&self, name: &str) -> Tracker {
        self.step_in(&self.bed.root, name, &[])
    }

    fn step_in(&self, root: &Path, name: &str, declared: &[&str]) -> Tracker {
        let (step, declared) = (StepId(name.into()), declared.iter().map(|it| root.join(it)));
        let host = Arc::new(StepHost(step.clone(), self.events.clone()));
        self.trees.track(root, &step, declared.collect(), host)
    }

    pub(crate) fn user(&self, script: &str) -> String {
        sh(&self.bed.root, script)
    }

    pub(crate) async fn command(&self, step: &Tracker, script: &str) {
        let call = step.begin_command(script).await.unwrap();
        self.user(script);
        step.end(call).await.unwrap();
    }

    pub(crate) async fn write(&self, step: &Tracker, name: &str, text: &str) {
        let path = self.bed.root.join(name);
        let call = step.begin_writing(std::slice::from_ref(&path)).await.unwrap();
        muleteer_os::replace(&path, text.as_bytes()).unwrap();
        step.end(call).await.unwrap();
    }

    /// Begins a new pass, as after a kill.
    pub(crate) async fn resume(&mut self) {
        let recovered = self.history().recover(&self.snapshots, "run").await.unwrap();
        self.events.lock().unwrap().extend(recovered);
        self.trees = Trees::new(self.snapshots.clone(), "run".into(), &self.history());
    }

    fn history(&self) -> History {
        let mut history = History::new(&self.bed.root);
        for event in self.events.lock().unwrap().iter().cloned() {
            history.apply(&Record { at: jiff::Timestamp::now(), event });
        }
        history
    }

    pub(crate) fn edits(&self) -> Vec<Edit> {
        self.snapshots.store.net(self.history().entries().iter().map(|entry| &entry.edit))
    }

    pub(crate) async fn undo(&self) -> Restored {
        self.make(self.edits().into_iter().map(Edit::reversed).collect()).await
    }

    pub(crate) async fn make(&self, edits: Vec<Edit>) -> Restored {
        let plan = [Restore::plan(&self.snapshots, &self.bed.root, &edits, &[]).await.unwrap()];
        if plan[0].outcome.conflicts.is_empty() {
            Restore::apply(&plan, &self.bed.root).unwrap();
        }
        plan[0].outcome.clone()
    }

    /// Every file outside `.git`, with its mode and its content.
    pub(crate) fn fingerprint(&self) -> String {
        self.user(
            "find . -name .git -prune -o ! -type d -exec sh -c \
             'for f; do echo \"$(ls -ld \"$f\" | cut -c1-10) $(readlink \"$f\" || cksum < \"$f\") $f\"; done' sh {} + \
             | LC_ALL=C sort | cat -v",
        )
    }
}

async fn changes(tracker: &Tracker) -> Vec<String> {
    let changes = tracker.finish().await.unwrap().files.into_iter();
    let doubt = |approximate| if approximate { "?" } else { "" };
    changes.map(|it| format!("{:?} {}{}", it.kind, it.path, doubt(it.approximate))).collect()
}

fn paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(Into::into).collect()
}
