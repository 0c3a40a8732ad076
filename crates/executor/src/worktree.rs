//! The worktree of a step that asks for one, whichever executor attempts it.

use std::path::{Path, PathBuf};

use muleteer_contract::{Attempt, Bases, Contract};
use muleteer_core::{AttemptEvent, Changes, Fault, FaultKind, Host, Key, Place, text};
use muleteer_workspace::{BranchSpec, Git, Repository, Start, Worktree, some_of};
use serde_json::Value;

/// A step's worktree, for one attempt.
pub struct StepWorktree {
    repository: Repository,
    worktree: Worktree,
}

/// The folder, among `worktrees`, of the step whose attempts have `key`.
pub fn folder(worktrees: &Path, key: &Key) -> PathBuf {
    worktrees.join(&key.as_str()[..12])
}

impl StepWorktree {
    /// Makes it among `worktrees`, or takes up what an earlier attempt left.
    pub async fn enter(
        git: &Git,
        worktrees: &Path,
        attempt: &Attempt,
        host: &dyn Host,
    ) -> Result<Self, Fault> {
        let project = &attempt.place;
        if let Some(problem) = Repository::obstacle(git, &project.root) {
            let root = project.root.display();
            let message = format!("the step asks for a worktree, but {root} {problem}");
            return Err(Fault::new(FaultKind::Workspace, message)
                .hint("make it a repository with a commit, or remove `isolation: 'worktree'`"));
        }
        let repository = Repository::open(git, &project.root).await?;
        let name = format!("muleteer/{}/{}", text::slug(&attempt.run), attempt.step);
        let (folder, branch) =
            (folder(worktrees, &attempt.key), Some(BranchSpec { name: &name, adopt: false }));
        let is_new = attempt.state.history.is_empty() && !folder.exists();
        let worktree = Worktree::open(&repository, project, &folder, Start::Head, branch).await?;
        let missing = if is_new { repository.changed_files().await } else { Vec::new() };
        if !missing.is_empty() {
            let files = some_of(&missing);
            let notice = format!(
                "its worktree starts from HEAD, without the uncommitted changes to {files}"
            );
            tell(host, notice).await;
        }
        Ok(Self { repository, worktree })
    }

    /// Where the step works.
    pub fn place(&self) -> &Place {
        self.worktree.place()
    }

    /// Publishes its commits, removes it if nothing would go with it, and says in `changes` what is left.
    ///
    /// An attempt whose commits cannot be published fails, since later steps would not find them.
    pub async fn leave(
        self,
        attempt: &Attempt,
        result: &mut Result<Value, Fault>,
        changes: &mut Changes,
        host: &dyn Host,
    ) {
        let Self { repository, worktree } = self;
        let path = Some(worktree.place().root.clone());
        let branch = worktree.branch().unwrap_or_default();
        let left = changes.worktree.insert(muleteer_core::Worktree { path, branch });
        let declared = declared_files(attempt, &worktree);
        let written = changes.files.iter().map(|change| PathBuf::from(&change.path));
        let outputs = worktree.add_outputs(written.chain(declared.iter().cloned()));
        let handover = match outputs.and(worktree.hand_back().await) {
            Ok(handover) => handover,
            Err(fault) if result.is_ok() => {
                *result = Err(fault);
                return;
            }
            Err(fault) => return tell(host, fault.message).await,
        };
        left.branch = handover.branch;
        for notice in handover.notices {
            tell(host, notice).await;
        }

        // The next attempt goes on in it, and later steps and a resume look for declared files there.
        let is_needed = result.is_err() || !declared.is_empty();
        if (is_needed && !worktree.is_unused().await)
            || worktree.is_locked()
            || !worktree.unsaved().await.is_ok_and(|files| files.is_empty())
        {
            return;
        }
        match worktree.remove_with_unused_branch().await {
            Ok(()) if repository.tip(&left.branch).await.is_some() => left.path = None,
            Ok(()) => changes.worktree = None,
            // The answer is paid for, so a failure to tidy up must not lose it.
            Err(fault) => tell(host, fault.message).await,
        }
    }
}

async fn tell(host: &dyn Host, notice: String) {
    host.emit(AttemptEvent::Notice(notice)).await;
}

/// The files in `worktree` that the step's contract names, from its root.
fn declared_files(attempt: &Attempt, worktree: &Worktree) -> Vec<PathBuf> {
    let bases = Bases::of(worktree.place(), &attempt.conventions);
    let contract = attempt.spec.contract();
    let files =
        contract.into_iter().flat_map(Contract::declared_files).map(|path| bases.locate(path));
    files.filter_map(|file| Some(file.strip_prefix(&bases.root).ok()?.to_owned())).collect()
}
