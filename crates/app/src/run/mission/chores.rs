//! Does a mission's chores: commits, checks and merges.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::{Fault, FaultKind, Policy, Reply, Secrets};
use muleteer_engine::{Chores, Engine};
use muleteer_executor::{CommandOutcome, LocalExecutor};
use muleteer_mission::{BRANCH_TREE, CheckResult, Chore, DiffBase, Fact, Work, is_test};
use muleteer_workspace::{Base, Landing, MissionRepo, MissionWorktree};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::run::checks::test_guard::{self, ChangedTests, Variant};
use crate::run::worktree::trailers;

/// A reviewer reads the rest in the files.
const DIFF_BYTES: usize = 60_000;

pub(super) struct ChoreRunner {
    repo: Arc<MissionRepo>,
    run: String,
    base: Base,
    local: LocalExecutor,
    policy: Arc<Policy>,
    secrets: Secrets,
    /// Seconds for one check.
    timeout: Option<u64>,
    /// No more checks run at once than steps may.
    turns: Semaphore,
}

/// A commit that has changed the `tests` of `origin`.
struct CommitWithTests<'a> {
    handyman: &'a ChoreRunner,
    /// The worktree to try it in.
    tree: &'a str,
    commit: &'a str,
    origin: &'a str,
    tests: &'a [PathBuf],
    cancel: &'a CancellationToken,
}

#[async_trait]
impl ChangedTests for CommitWithTests<'_> {
    async fn check(
        &self,
        variant: Variant,
        commands: &[String],
    ) -> Result<Vec<CheckResult>, Fault> {
        let Self { handyman, tree, commit, origin, tests, cancel } = *self;
        let start = if variant == Variant::BeforeWork { origin } else { commit };
        let tree = handyman.repo.worktree(tree, start).await?;
        if variant == Variant::OriginalTests {
            tree.restore(origin, tests).await?;
        }
        handyman.run(&tree, commands, cancel).await
    }
}

#[async_trait]
impl Chores for ChoreRunner {
    async fn perform(&self, chore: Value, cancel: &CancellationToken) -> Reply {
        let chore = serde_json::from_value(chore)
            .map_err(|error| Fault::new(FaultKind::Internal, format!("unknown chore: {error}")))?;
        let fact = match chore {
            Chore::Publish { branch, commit } => {
                let published = self.repo.publish(&branch, &self.base, &commit).await?;
                if self.base.head == self.base.commit {
                    return Ok(Value::Null);
                }
                Fact::Published(published)
            }
            Chore::CheckBranch { commit, checks, origin } => {
                let tree = self.repo.worktree(BRANCH_TREE, &commit).await?;
                let mut results = self.run(&tree, &checks, cancel).await?;
                self.audit(BRANCH_TREE, &commit, &origin, &mut results, cancel).await?;
                Fact::BranchChecked { commit, results }
            }
            Chore::Commit { work, step } => {
                let tree = self.repo.worktree_for_step(&step, &work.tree, &work.commit).await?;
                let commit =
                    tree.commit(&work.base, &work.commit, &message(&self.run, &work)).await?;
                tree.set_aside_leftovers().await?;
                Fact::Committed { task: work.task, commit }
            }
            Chore::Check { work, own, shared, passed_before, conflicts, origin } => {
                let tree = self.repo.worktree(&work.tree, &work.commit).await?;
                let unresolved = tree.unresolved(&conflicts);
                let mut results = self.run(&tree, &[&own[..], &shared].concat(), cancel).await?;
                let is_doubtful = |it: &CheckResult| !it.passed && !own.contains(&it.command);

                let mut before = None;
                if passed_before.is_none() && results.iter().any(is_doubtful) {
                    let tree = self.repo.worktree(&work.tree, &work.base).await?;
                    before = Some(self.run(&tree, &shared, cancel).await?);
                }
                let found = before.iter().flatten().filter(|it| it.passed).map(|it| &it.command);
                let passed_before: Vec<_> = passed_before.iter().flatten().chain(found).collect();
                for result in results.iter_mut().filter(|it| is_doubtful(it)) {
                    result.required = passed_before.contains(&&result.command);
                }
                let tests =
                    self.audit(&work.tree, &work.commit, &origin, &mut results, cancel).await?;
                let changed_tests = tests.iter().map(|file| file.display().to_string()).collect();
                let diff = self.diff(&origin.commit, &work.commit).await?;
                Fact::Checked { task: work.task, results, before, unresolved, changed_tests, diff }
            }
            Chore::Land { work, tip } => {
                let Landing { commit, conflicts } = self.land(&work, tip).await?;
                if conflicts.is_empty() {
                    self.repo.remove_worktree(&work.tree).await?;
                }
                Fact::Landed { task: work.task, commit, conflicts }
            }
        };
        Ok(fact.stored())
    }
}

impl ChoreRunner {
    pub(super) fn new(
        repo: Arc<MissionRepo>,
        run: &str,
        base: &Base,
        local: LocalExecutor,
        secrets: Secrets,
        engine: &Engine,
    ) -> Self {
        let Engine { policy, limits, .. } = engine;
        Self {
            repo,
            run: run.to_owned(),
            base: base.clone(),
            local,
            policy: policy.clone(),
            secrets,
            timeout: Some(limits.watchdogs.step_timeout).filter(|&seconds| seconds > 0),
            turns: Semaphore::new(limits.concurrency.min(Semaphore::MAX_PERMITS)),
        }
    }

    /// Runs each of `commands` once, in order.
    async fn run(
        &self,
        tree: &MissionWorktree<'_>,
        commands: &[String],
        cancel: &CancellationToken,
    ) -> Result<Vec<CheckResult>, Fault> {
        let _turn = self.turns.acquire().await;
        let mut results: Vec<CheckResult> = Vec::new();
        for command in commands {
            if results.iter().any(|earlier| earlier.command == *command) {
                continue;
            }
            let CommandOutcome { passed, output, .. } = (self.local)
                .check(tree.place(), &self.policy, command, self.timeout, cancel.cancelled())
                .await?;
            let command = command.clone();
            results.push(CheckResult { command, passed, required: true, rigged: false, output });
        }
        Ok(results)
    }

    /// Fails the `results` that `commit` has turned into a pass only by changing tests, and gives those tests.
    async fn audit(
        &self,
        tree: &str,
        commit: &str,
        origin: &DiffBase,
        results: &mut [CheckResult],
        cancel: &CancellationToken,
    ) -> Result<Vec<PathBuf>, Fault> {
        let commands = Vec::from_iter(results.iter().map(|it| it.command.clone()));
        let mut tests = self.repo.altered(&origin.commit, commit).await?;
        tests.retain(|file| is_test(file, &commands));
        let suspects =
            results.iter().filter(|it| it.passed && origin.guarded.contains(&it.command));
        let suspects = Vec::from_iter(suspects.map(|it| it.command.clone()));
        if tests.is_empty() {
            return Ok(tests);
        }
        let origin = &origin.commit;
        let work = CommitWithTests { handyman: self, tree, commit, origin, tests: &tests, cancel };
        for rigged in test_guard::rigged(&work, &suspects).await? {
            let same = results.iter_mut().filter(|result| result.command == rigged.command);
            same.for_each(|result| result.clone_from(&rigged));
        }
        Ok(tests)
    }

    async fn diff(&self, from: &str, to: &str) -> Result<String, Fault> {
        let mut diff = self.secrets.redact(self.repo.diff(from, to).await?);
        if diff.len() > DIFF_BYTES {
            diff.truncate(diff.floor_char_boundary(DIFF_BYTES));
            diff += "\n[The diff is cut here. Read the other files yourself.]";
        }
        Ok(diff)
    }

    async fn land(&self, work: &Work, tip: String) -> Result<Landing, Fault> {
        let clean = |commit| Ok(Landing { commit, conflicts: Vec::new() });
        if work.commit == work.base {
            clean(tip)
        } else if work.base == tip {
            clean(work.commit.clone())
        } else {
            let tree = self.repo.worktree(&work.tree, &tip).await?;
            tree.land(&work.commit, &tip, &message(&self.run, work)).await
        }
    }
}

/// The message of the commit of `work`, in the mission called `run`.
pub(super) fn message(run: &str, work: &Work) -> String {
    let steps = work.steps.iter().map(|(step, route)| (step.as_str(), route.as_ref()));
    format!("{}{}", work.message, trailers(run, steps))
}
