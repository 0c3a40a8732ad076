//! Where a pass of a mission works: its branch and its worktrees.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::{Attempt, Changes, Executor, Fault, Host, Outcome, Place, RunBranch};
use muleteer_engine::Engine;
use muleteer_executor::Local;
use muleteer_journal::RunEntry;
use muleteer_mission::{BRANCH_TREE, Fact, Mission, Stage, State};
use muleteer_workspace::Grove;

use super::chores::Handyman;
use crate::assembly::Assembly;
use crate::{App, runs, worktree};

/// A pass's hold on its mission's part of the repository.
pub(crate) struct Site {
    grove: Arc<Grove>,
    branch: String,
    /// Where the branch stood when the pass began.
    start: String,
    place: Place,
    /// The project's dependency folders, which every worktree links to.
    borrowed: Vec<PathBuf>,
}

/// Gives each attempt its task's worktree as its ordinary place, so that any executor can carry it out.
struct Usher {
    grove: Arc<Grove>,
    executor: Arc<dyn Executor>,
}

impl Site {
    /// Opens the site in `project`, which may be a scratch copy.
    pub(crate) async fn open(
        app: &App,
        project: &Place,
        run: &RunEntry,
        mission: &Mission,
    ) -> Result<Self, Fault> {
        // Those of a scratch copy go beside it, and are removed with it.
        let parent = if run.simulated {
            project.root.with_added_extension("trees")
        } else {
            app.folders.worktrees.clone()
        };
        let grove = Grove::open(&app.git(), project, &parent, &runs::file_name(run)).await?;
        let (branch, start) = match &mission.branch {
            Some(branch) => (branch.clone(), mission.tip.clone()),
            None => {
                (grove.free_branch(&format!("muleteer/{}", run.name)).await?, grove.head().await?)
            }
        };
        let tree = grove.tree(BRANCH_TREE, &start).await?;
        let (place, borrowed) = (tree.place().clone(), tree.borrowed().collect());
        Ok(Self { grove: Arc::new(grove), branch, start, place, borrowed })
    }

    /// The fact that gives `mission` its branch, unless it has one.
    pub(crate) fn branching(&self, mission: &Mission) -> Option<Fact> {
        let (branch, base) = (self.branch.clone(), self.start.clone());
        mission.branch.is_none().then_some(Fact::Branched { branch, base })
    }

    /// The worktree that follows the branch.
    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// How the branch of `mission` stands.
    pub(crate) fn standing(&self, mission: &Mission) -> RunBranch {
        let unmerged = mission.tip != mission.base && !mission.applied;
        RunBranch { branch: self.branch.clone(), path: None, unmerged }
    }

    /// Has `engine` work here, with `local` to run the checks.
    pub(crate) async fn house<'a>(
        &self,
        mut engine: Engine<'a>,
        assembly: &Assembly,
        local: Local,
        mission: &Mission,
    ) -> Engine<'a> {
        if mission.tasks.is_empty() && self.grove.misses_changes().await {
            let notice = "the project has uncommitted changes, which the mission does not see";
            engine.notices.push(notice.to_owned());
        }
        if mission.brief.checks.is_empty() {
            let notice = "there is no --check, so nothing is run on the merged work";
            engine.notices.push(notice.to_owned());
        } else if engine.policy.sandboxed {
            engine.notices.extend(assembly.sandbox.shortfall());
        }
        worktree::widen(Arc::make_mut(&mut engine.policy), &self.borrowed);
        let grove = self.grove.clone();
        let handyman = Handyman::new(grove.clone(), local, assembly.secrets(), &engine);
        Engine {
            chores: Some(Arc::new(handyman)),
            executor: Arc::new(Usher { grove, executor: engine.executor }),
            ..engine
        }
    }

    /// Removes the worktrees, unless one holds work that is in no commit.
    pub(crate) async fn close(&self, mission: &Mission) -> Result<(), Fault> {
        let is_loose = |stage| matches!(stage, Stage::Working | Stage::Committing);
        if !mission.tasks.iter().any(|task| is_loose(task.stage)) {
            self.grove.clear().await?;
        }
        if mission.state() == State::Completed {
            self.grove.release().await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Executor for Usher {
    async fn attempt(&self, mut attempt: Attempt, host: Arc<dyn Host>) -> Outcome {
        if let Some(parent) = &attempt.spec.parent {
            attempt.place = parent.place.clone();
        } else if let Some(posting) = &attempt.spec.posting {
            match self.grove.tree_of(&posting.name, &posting.tree, &posting.commit).await {
                Ok(tree) => attempt.place = tree.place().clone(),
                Err(fault) => {
                    let (history, changes) = (attempt.history, Changes::default());
                    return Outcome { result: Err(fault), history, changes };
                }
            }
        }
        self.executor.attempt(attempt, host).await
    }
}
