//! Puts agents' commits on branches in the user's repository. Only the worktree's own branch is
//! ever moved.

use muleteer_core::Fault;

use super::private::Refs;
use super::records::{AgentSession, BranchBinding};
use super::{Handover, Worktree, pins_of, uncommitted};
use crate::repository::{Repository, RepositoryLock};
use crate::{Base, holds_uncommitted, operation_in_progress};

/// Where a worktree's `HEAD` is to be, once its commits are published.
pub(super) struct Published {
    pub(super) handover: Handover,
    /// The commit, if `HEAD` is detached.
    pub(super) detached: Option<String>,
    /// The published commit no longer holds the user's uncommitted work, though the index does.
    pub(super) is_rewritten: bool,
}

/// Where agents left `HEAD`.
enum HeadPosition {
    /// On the worktree's own branch, or on no commit at all.
    Own,
    /// Elsewhere, at a commit that the own branch can take.
    Ahead(String),
    /// At a commit that needs a new branch, with a name near `wanted`.
    Diverged { wanted: String, commit: String },
    /// At the commit of one of the user's references, or in the middle of a command such as a
    /// rebase.
    Detached(String),
}

/// Makes the branches of one handover.
struct Publisher<'a> {
    tree: &'a Worktree,
    repository: &'a Repository,
    locked: RepositoryLock<'a>,
    base: Base,
    /// The worktree's own branch.
    own: String,
    /// The user's references, as agents found them.
    copied: Refs,
    /// The references that agents made or moved, and that are not yet published.
    changed: Refs,
    notices: Vec<String>,
}

impl Worktree {
    /// `None` unless agents are using the worktree and it has a branch.
    pub(super) async fn publish(&self) -> Result<Option<Published>, Fault> {
        let Some(AgentSession { base, branch: Some(own) }) = AgentSession::load(&self.record)
        else {
            return Ok(None);
        };
        let Self { repository, private, .. } = self;
        private.send_objects(repository).await?;
        self.save_submodules().await?;
        let (copied, changed) = (private.copied_refs(), private.changed_refs().await?);
        let (locked, notices) = (repository.lock().await?, Vec::new());
        let publisher =
            Publisher { tree: self, repository, locked, base, own, copied, changed, notices };
        publisher.run().await.map(Some)
    }
}

impl Publisher<'_> {
    async fn run(mut self) -> Result<Published, Fault> {
        let (repository, root, own) = (self.repository, &self.tree.place.root, self.own.clone());
        // `tip` is the work as agents have it, and `commit` is the same on the user's side.
        let moved = self.changed.remove(&format!("refs/heads/{own}"));
        let mut tip = moved.unwrap_or_else(|| self.base.head.clone());
        let head = self.head(&tip).await;
        if let HeadPosition::Ahead(ahead) = &head {
            tip.clone_from(ahead);
        }
        let mut commit = self.without_uncommitted(&tip, &own).await?;
        let mut branch = self.advance(&commit).await?;
        if let HeadPosition::Diverged { wanted, commit: diverged } = &head {
            if commit != self.base.head && !repository.contains(diverged, &tip).await {
                self.notices.push(format!("earlier commits are on branch {branch}"));
            }
            (commit, tip) = (self.without_uncommitted(diverged, wanted).await?, diverged.clone());
            branch = self.locked.create_branch(wanted, &commit).await?;
        }
        BranchBinding { branch: branch.clone(), folder: root.clone() }.save(repository)?;

        let is_rewritten = commit != tip;
        if is_rewritten && commit != self.base.head {
            // `prune` can then tell which steps' branches were merged into this one.
            repository.set_ref(&format!("{}/merged/{tip}", pins_of(root)), Some(&tip)).await?;
        } else if self.base.commit != self.base.head && commit != self.base.head {
            // The branch has the user's work now, so no later pass need add it.
            repository.set_ref(&uncommitted(root), None).await?;
        }
        let detached = if let HeadPosition::Detached(commit) = head { Some(commit) } else { None };
        self.publish_other_refs(&tip, detached.clone()).await?;

        let is_ahead = !repository.contains("HEAD", &commit).await;
        let handover = Handover { branch, is_ahead, notices: self.notices };
        Ok(Published { handover, is_rewritten: is_rewritten && detached.is_none(), detached })
    }

    /// `tip` is where the own branch is.
    async fn head(&mut self, tip: &str) -> HeadPosition {
        let private = &self.tree.private;
        let (current, Some(commit)) = private.head().await else { return HeadPosition::Own };
        if let Some(wanted) = current {
            let name = format!("refs/heads/{wanted}");
            self.changed.remove(&name);
            if wanted == self.own {
                return HeadPosition::Own;
            } else if !self.copied.contains_key(&name) {
                return HeadPosition::Diverged { wanted, commit };
            }
        }
        let is_existing_ref = commit != tip && self.copied.values().any(|known| *known == commit);
        let is_unused = tip == self.base.commit && self.tree.is_unused().await;
        if is_existing_ref || operation_in_progress(&private.git, &private.root).await.is_some() {
            HeadPosition::Detached(commit)
        } else if is_unused || self.repository.contains(&commit, tip).await {
            HeadPosition::Ahead(commit)
        } else {
            HeadPosition::Diverged { wanted: self.own.clone(), commit }
        }
    }

    /// Publishes new branches and tags, and gives a branch to every other commit that `tip` lacks.
    async fn publish_other_refs(
        &mut self,
        tip: &str,
        detached: Option<String>,
    ) -> Result<(), Fault> {
        let mut unreferenced = Vec::new();
        for (name, commit) in std::mem::take(&mut self.changed) {
            match (name.strip_prefix("refs/heads/"), self.copied.contains_key(&name)) {
                (Some(branch), false) => {
                    let commit = self.without_uncommitted(&commit, branch).await?;
                    self.locked.create_branch(branch, &commit).await?;
                }
                (Some(branch), true) => unreferenced.push((commit, branch.to_owned())),
                // A tag that the user has made meanwhile stays theirs.
                (None, false) => drop(self.locked.update_ref(&name, &commit, "").await),
                (None, true) => {}
            }
        }
        let private = &self.tree.private;
        let detached = private.abandoned().into_iter().chain(detached);
        unreferenced.extend(detached.map(|commit| (commit, "detached".to_owned())));
        unreferenced
            .extend(private.stashes().into_iter().map(|commit| (commit, "stash".to_owned())));

        let repository = self.repository;
        for (commit, suffix) in unreferenced {
            if !repository.contains(tip, &commit).await && !repository.reaches(&commit).await {
                let wanted = format!("{}-{suffix}", self.own);
                let branch = self.locked.create_branch(&wanted, &commit).await?;
                self.notices.push(format!("work that was set aside is kept on branch {branch}"));
            }
        }
        Ok(())
    }

    /// Returns `tip` rebased off the user's uncommitted work. If that conflicts, adds a notice and
    /// returns `tip`.
    async fn without_uncommitted(&mut self, tip: &str, branch: &str) -> Result<String, Fault> {
        if tip == self.base.head {
            return Ok(tip.to_owned());
        }
        let alone = self.repository.without_uncommitted(&self.base, tip).await?;
        self.notices.extend(alone.is_none().then(|| holds_uncommitted(branch)));
        Ok(alone.unwrap_or_else(|| tip.to_owned()))
    }

    /// Moves the worktree's branch to `commit`, or creates another if somebody else has moved it.
    /// Returns the branch.
    async fn advance(&self, commit: &str) -> Result<String, Fault> {
        let (repository, own) = (self.repository, &self.own);
        match repository.tip(own).await {
            Some(old) if old == self.base.head || repository.contains(commit, &old).await => {
                self.locked.clear_branch_lock(own);
                self.locked.move_branch(own, commit, &old).await?;
            }
            // The agents added nothing to what the user has made of it.
            Some(_) if commit == self.base.head => {}
            _ => return self.locked.create_branch(own, commit).await,
        }
        Ok(own.clone())
    }
}
