//! Checks that Muleteer runs outside any attempt, so that a pass means what it says.

mod recheck;
mod task_guard;
pub(crate) mod test_guard;

use std::path::PathBuf;
use std::sync::Arc;

use muleteer_contract::Reroot;
use muleteer_core::{Edit, Fault, Place, Policy, Secrets};
use muleteer_engine::Engine;
use muleteer_executor::{CommandOutcome, LocalExecutor, Machine};
use muleteer_gate::Gate;
use muleteer_tools::ToolResources;
use muleteer_workspace::snapshots::{Restore, Snapshots};
use muleteer_workspace::{Extent, Scratch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::recheck::OutsideChanges;
pub(crate) use self::task_guard::guard_tests;
use crate::run::assembly::Assembly;

/// The copies in which a check is tried, in turn. Ignored files come second, since they may be stale builds.
const EXTENTS: [Extent; 2] = [Extent::Sources, Extent::Everything];

/// Runs checks in a run's tree, or in copies of it as it was earlier.
pub(crate) struct Checker {
    local: LocalExecutor,
    machine: Machine,
    /// Where the run's steps work.
    place: Place,
    policy: Arc<Policy>,
    /// Seconds for one check.
    timeout: Option<u64>,
    snapshots: Snapshots,
    secrets: Secrets,
    temp: PathBuf,
}

/// A copy of the run's tree in which some edits have been taken back.
struct EarlierTree {
    scratch: Scratch,
    /// The files that could not be put back.
    unrestored: Vec<PathBuf>,
}

impl Checker {
    /// For the tree that `engine` works in.
    pub(crate) fn new(
        assembly: &Assembly,
        engine: &Engine,
        supplies: &Arc<ToolResources>,
        snapshots: &Snapshots,
    ) -> Self {
        let machine = || assembly.machine(&engine.place);
        Self {
            local: LocalExecutor::new(assembly.runners(), machine(), supplies.clone()),
            machine: machine(),
            place: engine.place.clone(),
            policy: engine.policy.clone(),
            timeout: Some(engine.limits.watchdogs.step_timeout).filter(|&seconds| seconds > 0),
            snapshots: snapshots.clone(),
            secrets: assembly.secrets(),
            temp: assembly.app.folders.temp.clone(),
        }
    }

    async fn run(
        &self,
        place: &Place,
        policy: &Arc<Policy>,
        command: &str,
        cancel: &CancellationToken,
    ) -> Result<CommandOutcome, Fault> {
        self.local.check(place, policy, command, self.timeout, cancel.cancelled()).await
    }

    /// A copy of the tree with each of `layers` taken back in turn.
    ///
    /// No copy is used for two states: a cache that goes by a file's size and time would mix them up.
    async fn without(&self, layers: &[&[Edit]], extent: Extent) -> Result<EarlierTree, Fault> {
        // The gate knows some secrets only by where they are.
        let gate = Gate::under(self.policy.clone(), self.machine.scope(&self.place))?;
        let is_wanted = move |file: &PathBuf| !gate.keeps_secret(file);
        let scratch =
            Scratch::of(&self.snapshots.git, &self.place, &self.temp, extent, is_wanted).await?;
        let (Place { root, cwd }, mut unrestored) = (scratch.place(), Vec::new());
        for layer in layers {
            // A file tool may also have written outside the tree, and that is no copy.
            let inside = layer.iter().filter(|edit| edit.path.is_relative());
            let edits = Vec::from_iter(inside.cloned().map(Edit::reversed));
            let plan = Restore::plan(&self.snapshots, root, &edits, &[]).await?;
            unrestored.extend(plan.outcome.conflicts.iter().chain(&plan.outcome.left_out).cloned());
            Restore::apply(&[plan], cwd)?;
        }
        Ok(EarlierTree { scratch, unrestored })
    }
}

/// Points absolute paths into `tree` at its `copy`.
fn reroot(tree: &Place, copy: &Place) -> Reroot {
    let [from, to] = [tree, copy].map(|it| it.root.to_string_lossy().into_owned());
    Reroot { from, to }
}
