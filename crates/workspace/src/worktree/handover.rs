//! Bringing agents' commits into the user's repository, without moving any branch but their own.

use std::fs;
use std::path::Path;

use muleteer_core::Fault;

use super::records::{Binding, Session};
use super::{Worktree, uncommitted};
use crate::folder::{copy, entries, remove, set_git_link};
use crate::repository::Locked;
use crate::{Base, cannot, holds_uncommitted, operation_in_progress};

/// How the names start of the files in which git keeps an unfinished command.
const OPERATION: [&str; 9] = [
    "AUTO_MERGE",
    "BISECT_",
    "CHERRY_PICK_HEAD",
    "MERGE_",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
    "rebase-",
    "sequencer",
];
/// The same, for the rest of what belongs to the work tree.
const STATE: [&str; 3] = ["index", "sharedindex.", "muleteer-installed"];

/// What agents left in the user's repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    /// The branch that holds their work.
    pub branch: String,
    /// It has commits that the project's `HEAD` lacks.
    pub is_ahead: bool,
    /// Where other work of theirs went, and the like.
    pub notices: Vec<String>,
}

/// Where a worktree's `HEAD` is to be, once its commits are published.
pub(super) struct Published {
    handover: Handover,
    /// The commit, if it is on no branch.
    detached: Option<String>,
    /// Its commit no longer holds the user's uncommitted work, though its index does.
    is_rewritten: bool,
}

/// Makes the branches of one handover.
struct Publisher<'a> {
    tree: &'a Worktree,
    locked: Locked<'a>,
    base: Base,
    notices: Vec<String>,
}

impl Worktree {
    /// Publishes the agents' commits, and makes it an ordinary worktree again.
    ///
    /// It may be repeated after a crash. What is not committed stays in its files and its index.
    pub async fn hand_back(&self) -> Result<Handover, Fault> {
        let Some(Published { handover, detached, is_rewritten }) = self.publish().await? else {
            return Ok(Handover {
                branch: self.branch().unwrap_or_default(),
                ..Handover::default()
            });
        };
        let (git, root) = (self.linked(), &self.place.root);
        let branch = format!("refs/heads/{}", handover.branch);
        match &detached {
            Some(commit) => git.run(root, &["update-ref", "--no-deref", "HEAD", commit]).await?,
            None => git.run(root, &["symbolic-ref", "HEAD", &branch]).await?,
        };
        copy_state(&self.private.folder, &self.record)?;
        if is_rewritten {
            git.run(root, &["reset", "--quiet"]).await?;
        }
        set_git_link(root, &self.record)?;
        let session = self.record.join(Session::FILE);
        fs::remove_file(&session).map_err(cannot("remove", &session))?;
        Ok(handover)
    }

    /// Puts every commit that agents made, and that no reference reaches, under the references `pins`.
    pub(crate) async fn pin_commits(&self, pins: &str) -> Result<(), Fault> {
        let Some(Session { base, .. }) = Session::load(&self.record) else { return Ok(()) };
        self.private.send_objects(&self.repository)?;
        for commit in self.private.tips().await? {
            if commit != base.commit && !self.repository.reaches(&commit).await {
                self.repository.set_ref(&format!("{pins}/{commit}"), Some(&commit)).await?;
            }
        }
        Ok(())
    }

    /// Whether it is at a commit that the project's `HEAD` lacks, or has one that is not published.
    pub(crate) async fn has_unmerged_commits(&self) -> Result<bool, Fault> {
        let head = match Session::load(&self.record) {
            Some(Session { base, .. }) => {
                if self.private.tips().await?.iter().any(|commit| *commit != base.commit) {
                    return Ok(true);
                }
                base.head
            }
            None => {
                let git = self.repository.plain.pinned(&self.record, &self.record);
                git.text(&self.record, &["rev-parse", "HEAD"]).await?
            }
        };
        Ok(!self.repository.contains("HEAD", &head).await)
    }

    /// Gives nothing unless agents have it, and it has a branch.
    pub(super) async fn publish(&self) -> Result<Option<Published>, Fault> {
        let Some(Session { base, branch: Some(own) }) = Session::load(&self.record) else {
            return Ok(None);
        };
        let (repository, private, root) = (&self.repository, &self.private, &self.place.root);
        private.send_objects(repository)?;
        self.save_submodules().await?;
        let (mut changed, copied) = (private.changed_refs().await?, private.copied_refs());
        let is_new = |name: &str| !copied.contains_key(name);
        let mut tip = changed.remove(&format!("refs/heads/{own}")).unwrap_or(base.head.clone());
        let (current, head) = private.head().await;

        // Where `HEAD` has left the worktree's own branch, its work must still end on a branch.
        let (mut other, mut detached) = (None, None);
        if let Some(head) = head.filter(|_| current.as_ref() != Some(&own)) {
            let name = current.as_ref().map(|branch| format!("refs/heads/{branch}"));
            name.iter().for_each(|name| drop(changed.remove(name)));
            if name.as_deref().is_some_and(is_new) {
                other = current.map(|branch| (branch, head));
            } else if operation_in_progress(&private.git, root).await.is_some()
                || (head != tip && copied.values().any(|commit| *commit == head))
            {
                detached = Some(head);
            } else if tip == base.commit || repository.contains(&head, &tip).await {
                tip = head;
            } else {
                other = Some((own.clone(), head));
            }
        }

        let locked = repository.lock().await?;
        let mut publisher =
            Publisher { tree: self, locked, base: base.clone(), notices: Vec::new() };
        let mut commit =
            if tip == base.head { tip.clone() } else { publisher.own_work(&tip, &own).await? };
        let mut branch = publisher.advance(&own, &commit).await?;
        if let Some((wanted, head)) = other {
            if commit != base.head && !repository.contains(&head, &tip).await {
                publisher.notices.push(format!("earlier commits are on branch {branch}"));
            }
            commit = publisher.own_work(&head, &wanted).await?;
            (branch, tip) = (publisher.locked.create_branch(&wanted, &commit).await?, head);
        }
        Binding { branch: branch.clone(), folder: root.clone() }.save(repository)?;
        if commit == tip && tip != base.head && base.commit != base.head {
            // The branch has that work now, so no later pass need add it.
            repository.set_ref(&uncommitted(root), None).await?;
        }

        // Whatever the branch's work was made from counts as published.
        let is_published = async |other: &str| repository.contains(&tip, other).await;
        for (name, commit) in &changed {
            match name.strip_prefix("refs/heads/") {
                Some(branch) if is_new(name) => {
                    let commit = publisher.own_work(commit, branch).await?;
                    publisher.locked.create_branch(branch, &commit).await?;
                }
                Some(moved) if !is_published(commit).await => {
                    let what = format!("what was committed to the worktree's copy of {moved}");
                    publisher.rescue(commit, &format!("{own}-{moved}"), &what).await?;
                }
                // A tag that the user has made meanwhile stays theirs.
                None if is_new(name) => drop(publisher.locked.update_ref(name, commit, "").await),
                _ => {}
            }
        }
        for commit in private.abandoned() {
            if !is_published(&commit).await {
                let what = "a commit on a detached HEAD";
                publisher.rescue(&commit, &format!("{own}-detached"), what).await?;
            }
        }
        for commit in private.stashes() {
            publisher.rescue(&commit, &format!("{own}-stash"), "a stash").await?;
        }

        let is_ahead = !repository.contains("HEAD", &commit).await;
        let handover = Handover { branch, is_ahead, notices: publisher.notices };
        Ok(Some(Published {
            handover,
            is_rewritten: commit != tip && detached.is_none(),
            detached,
        }))
    }
}

impl Publisher<'_> {
    /// `tip` without the user's uncommitted work, if it can do without.
    async fn own_work(&mut self, tip: &str, branch: &str) -> Result<String, Fault> {
        let alone = self.tree.repository.without_uncommitted(&self.base, tip).await?;
        self.notices.extend(alone.is_none().then(|| holds_uncommitted(branch)));
        Ok(alone.unwrap_or_else(|| tip.to_owned()))
    }

    /// Moves the worktree's own `branch`, unless somebody else has. Gives the branch that has `commit`.
    async fn advance(&mut self, branch: &str, commit: &str) -> Result<String, Fault> {
        let repository = &self.tree.repository;
        match repository.tip(branch).await {
            Some(tip) if tip == commit => {}
            Some(tip) if tip == self.base.head || repository.contains(commit, &tip).await => {
                self.locked.move_branch(branch, commit, &tip).await?;
            }
            // The agents added nothing to what the user has made of it.
            Some(_) if commit == self.base.head => {}
            _ => return self.locked.create_branch(branch, commit).await,
        }
        Ok(branch.to_owned())
    }

    /// Gives `commit` a branch, unless the user's repository reaches it already.
    async fn rescue(&mut self, commit: &str, wanted: &str, what: &str) -> Result<(), Fault> {
        if !self.tree.repository.reaches(commit).await {
            let branch = self.locked.create_branch(wanted, commit).await?;
            self.notices.push(format!("{what} is kept on branch {branch}"));
        }
        Ok(())
    }
}

/// Gives the git folder `to` the index and the unfinished command of `from`.
pub(super) fn copy_state(from: &Path, to: &Path) -> Result<(), Fault> {
    clear_operation(to)?;
    for name in named(from, &[&OPERATION[..], &STATE].concat()) {
        let (source, target) = (from.join(&name), to.join(&name));
        // The user's git may read the index at any moment.
        let copied = if source.is_file() && !source.is_symlink() {
            crate::replace_with(&target, |draft| remove(draft).and_then(|()| copy(&source, draft)))
        } else {
            copy(&source, &target)
        };
        copied.map_err(cannot("write", &target))?;
    }
    Ok(())
}

pub(super) fn clear_operation(folder: &Path) -> Result<(), Fault> {
    let mut files = named(folder, &OPERATION).into_iter().map(|name| folder.join(name));
    files.try_for_each(|file| remove(&file)).map_err(cannot("write in", folder))
}

fn named(folder: &Path, starts: &[&str]) -> Vec<String> {
    let names = entries(folder).filter_map(|entry| entry.file_name().into_string().ok());
    let names = names.filter(|name| starts.iter().any(|start| name.starts_with(start)));
    names.filter(|name| Path::new(name).extension() != Some("lock".as_ref())).collect()
}
