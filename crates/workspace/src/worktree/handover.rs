//! Takes a worktree back from agents.

use std::fs;
use std::path::Path;

use muleteer_core::Fault;
use muleteer_os::{blocking, list_folder};

use super::Worktree;
use super::publish::Published;
use super::records::AgentSession;
use crate::cannot;
use crate::folder::{copy, entries, remove, remove_locks, set_git_link};

/// The prefixes of the files in which git keeps an unfinished command.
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
/// The prefixes of the other files that belong to one work tree.
const STATE: [&str; 3] = ["index", "sharedindex.", "muleteer-installed"];

/// What agents left in the user's repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    /// The branch that holds the agents' work.
    pub branch: String,
    /// The branch has commits that the project's `HEAD` lacks.
    pub is_ahead: bool,
    /// Messages for the user, such as which branches hold the agents' other work.
    pub notices: Vec<String>,
}

impl Worktree {
    /// Publishes the agents' commits, and turns the worktree into an ordinary one again.
    ///
    /// Safe to repeat after a crash. Uncommitted work stays in the files and the index.
    pub async fn hand_back(&self) -> Result<Handover, Fault> {
        let Some(Published { handover, detached, is_rewritten }) = self.publish().await? else {
            return Ok(Handover {
                branch: self.branch().unwrap_or_default(),
                ..Handover::default()
            });
        };
        remove_locks(list_folder(&self.record).into_iter());
        let (git, root) = (self.linked(), &self.place.root);
        let branch = format!("refs/heads/{}", handover.branch);
        match &detached {
            Some(commit) => git.run(root, &["update-ref", "--no-deref", "HEAD", commit]).await?,
            None => git.run(root, &["symbolic-ref", "HEAD", &branch]).await?,
        };
        copy_state(&self.private.folder, &self.record).await?;
        if is_rewritten {
            git.run(root, &["reset", "--quiet"]).await?;
        }
        set_git_link(root, &self.record)?;
        let session = self.record.join(AgentSession::FILE);
        fs::remove_file(&session).map_err(cannot("remove", &session))?;
        Ok(handover)
    }

    /// Puts every commit that agents made, and that no reference reaches, under the references `pins`.
    pub(crate) async fn pin_commits(&self, pins: &str) -> Result<(), Fault> {
        let Some(AgentSession { base, .. }) = AgentSession::load(&self.record) else {
            return Ok(());
        };
        self.private.send_objects(&self.repository).await?;
        for commit in self.private.tips().await? {
            if commit != base.commit && !self.repository.reaches(&commit).await {
                self.repository.set_ref(&format!("{pins}/{commit}"), Some(&commit)).await?;
            }
        }
        Ok(())
    }

    /// Whether the worktree has an unpublished commit, or is at one that the project's `HEAD`
    /// lacks.
    pub(crate) async fn has_unmerged_commits(&self) -> Result<bool, Fault> {
        let head = match AgentSession::load(&self.record) {
            Some(AgentSession { base, .. }) => {
                if self.private.tips().await?.iter().any(|commit| *commit != base.commit) {
                    return Ok(true);
                }
                base.head
            }
            None => {
                let git = self.repository.project_git.pinned(&self.record, &self.record);
                git.text(&self.record, &["rev-parse", "HEAD"]).await?
            }
        };
        Ok(!self.repository.contains("HEAD", &head).await)
    }
}

/// Gives the git folder `to` the index and the unfinished command of `from`.
pub(super) async fn copy_state(from: &Path, to: &Path) -> Result<(), Fault> {
    let (from, to) = (from.to_owned(), to.to_owned());
    blocking(move || copy_state_files(&from, &to)).await
}

fn copy_state_files(from: &Path, to: &Path) -> Result<(), Fault> {
    clear_operation(to)?;
    for name in named(from, &[&OPERATION[..], &STATE].concat()) {
        let (source, target) = (from.join(&name), to.join(&name));
        // The user's git may read the index at any moment.
        let copied = if source.is_file() && !source.is_symlink() {
            muleteer_os::replace_with(&target, |draft| {
                remove(draft).and_then(|()| copy(&source, draft))
            })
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
