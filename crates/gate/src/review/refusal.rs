//! What a refused git command would have done, and what to do instead.

use std::path::{Path, PathBuf};

use muleteer_core::Grant;
use muleteer_sandbox::Confinement;

use super::DISCARD_WORK;
use crate::Denial;
use crate::denial::CONTROLS;

/// How many files a refusal names.
pub(super) const MAX_NAMED: usize = 10;

/// Work that the run did not make.
pub(super) enum Loss {
    Files(Vec<PathBuf>),
    /// Files in a stash entry that the run made.
    Stashed(Vec<PathBuf>),
    /// Files in commits that the run made.
    Committed(Vec<PathBuf>),
    /// The user's stash entry at this index.
    UsersStash(usize),
    Commits {
        newest: String,
        count: usize,
    },
    History,
    /// The command's repository or ref is not known until it runs, or git cannot read it.
    Unknown,
}

/// Protected files that git would write or delete.
pub(super) enum Rewrite {
    /// The command's pathspecs cover these files.
    Named(Vec<PathBuf>),
    Stashed(Vec<PathBuf>),
    /// These files differ between the commits.
    Committed(Vec<PathBuf>),
    /// These files may differ in a commit that is not known yet.
    Unforeseeable(Vec<PathBuf>),
}

impl Loss {
    pub(super) fn denial(&self, command: &str, root: &Path) -> Denial {
        let foreign = "changes that this run did not make";
        let (harm, advice) = match self {
            Self::Files(files) => (
                format!("would discard {foreign}, in {}", list(files, root)),
                "restore or remove by name only the files that you alone changed, and take back \
                 your changes to the others by editing them"
                    .to_owned(),
            ),
            Self::Stashed(files) => (
                format!("would drop a stash that holds {foreign}, in {}", list(files, root)),
                "bring them back with `git stash pop`".to_owned(),
            ),
            Self::Committed(files) => (
                format!("would drop commits that hold {foreign}, in {}", list(files, root)),
                "keep the changes, as `git reset --soft` does".to_owned(),
            ),
            Self::UsersStash(place) => (
                format!("would remove stash@{{{place}}}, which may be the user's"),
                "leave it in the stash: `git stash apply` gives its changes if you need them"
                    .to_owned(),
            ),
            Self::Commits { newest, count } => (
                format!(
                    "would leave commits that this run did not make on no branch ({count}, up to \
                     {newest:.12})"
                ),
                "use `git revert` or a new branch, or say in your answer what the user should run"
                    .to_owned(),
            ),
            Self::History => (
                "may erase the stash, or the history from which lost commits are recovered"
                    .to_owned(),
                "leave it out, or say in your answer what the user should run".to_owned(),
            ),
            Self::Unknown => (
                "may discard the user's work, and the gate cannot tell which".to_owned(),
                "spell out its arguments, choose the repository with `git -C`, and see that \
                 `git status` works there"
                    .to_owned(),
            ),
        };
        Denial::new(DISCARD_WORK, format!("`{command}` {harm}"), advice)
    }
}

impl Rewrite {
    pub(super) fn denial(&self, command: &str, top: &Path, confinement: &Confinement) -> Denial {
        let (Self::Named(files)
        | Self::Stashed(files)
        | Self::Committed(files)
        | Self::Unforeseeable(files)) = self;
        let mut frozen: Vec<&Path> =
            files.iter().map(|file| confinement.frozen_path_for(file).unwrap_or(file)).collect();
        frozen.dedup();
        let pathspec = |path: &&Path| {
            let name = path.strip_prefix(top).unwrap_or(path).to_string_lossy();
            format!(" ':(top,exclude){}'", name.replace('\'', r"'\''"))
        };
        let rest: String = frozen.iter().take(MAX_NAMED).map(pathspec).collect();
        let (verb, advice) = match self {
            Self::Named(_) => ("would", format!("name only other paths, or add{rest} to them")),
            Self::Stashed(_) => (
                "would",
                format!("stash the rest with `git stash push -- :/{rest}` and the same options"),
            ),
            Self::Committed(_) => (
                "would",
                "use a copy from `git worktree add` in the temporary folder, take other files with \
                 `git restore --source`, or say in your answer what the user should run"
                    .to_owned(),
            ),
            Self::Unforeseeable(_) => (
                "may",
                "run `git fetch` or find the commit in one call, and then name it to `git merge`, \
                 `rebase` or `switch` in another"
                    .to_owned(),
            ),
        };
        let names = list(files, &confinement.root);
        let reason = format!("`{command}` {verb} rewrite {names}, which this step may not change");
        let grant = match frozen[..] {
            [only] if !confinement.masks(only) => Some(Grant::Write(only.to_owned())),
            _ => None,
        };
        Denial { grant, ..Denial::new(CONTROLS, reason, advice) }
    }
}

fn list(files: &[PathBuf], root: &Path) -> String {
    let mut names: Vec<_> = files
        .iter()
        .map(|file| file.strip_prefix(root).unwrap_or(file).to_string_lossy())
        .collect();
    names.sort();
    names.dedup();
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    names.truncate(MAX_NAMED);
    names.join(", ") + more
}
