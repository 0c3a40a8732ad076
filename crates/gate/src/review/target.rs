//! Which repository a git call acts on.

use std::path::{Path, PathBuf};

use muleteer_os::resolve_or_keep;

use crate::Gate;
use crate::programs::{self, git};
use crate::shell::{Call, Touch, Trace, UNKNOWN};

pub(super) enum GitTarget {
    /// No repository, or one that the same command creates.
    Nowhere,
    /// The working tree at `top`, from `cwd` if that is known.
    Tree { top: PathBuf, cwd: Option<PathBuf> },
    /// Each submodule of the working tree at this path.
    Submodules(PathBuf),
    /// Options or variables choose the repository and the working tree apart.
    Redirected,
}

impl Gate {
    pub(super) fn git_target(&self, call: &Call, trace: &Trace) -> GitTarget {
        let Some(folder) = git::folder(call).filter(|_| !git::is_redirected(trace)) else {
            return GitTarget::Redirected;
        };
        let folder = resolve_or_keep(&folder);
        let is_new = |made: &Path| folder.starts_with(made) && !made.join(".git").exists();
        if trace.calls.iter().filter_map(git::creates).any(|made| is_new(&resolve_or_keep(&made))) {
            return GitTarget::Nowhere;
        }
        let is_known = !folder.to_string_lossy().contains(UNKNOWN);
        let is_made = || {
            let mut touched =
                trace.calls.iter().filter(|it| it.name() != "git").flat_map(programs::touches);
            touched.any(|(touch, path)| {
                matches!(touch, Touch::Write | Touch::Remove)
                    && !path.exists()
                    && is_new(&resolve_or_keep(&path))
            })
        };
        // After a `cd` that fails, the shell stays where it was.
        let cwd = match folder.ancestors().find(|folder| folder.is_dir()) {
            Some(existing) if existing == folder || !is_known || is_made() => existing,
            _ => self.paths.cwd(),
        };
        let Some(top) = cwd.ancestors().find(|folder| folder.join(".git").exists()) else {
            return GitTarget::Nowhere;
        };
        if folder.iter().any(|name| name == git::EACH_SUBMODULE) {
            return GitTarget::Submodules(top.to_owned());
        }
        GitTarget::Tree { top: top.to_owned(), cwd: is_known.then(|| cwd.to_owned()) }
    }

    /// Whether the files of the working tree at `top` are all the run's: it is a worktree that
    /// stands in for the project, or a temporary repository.
    pub(super) fn is_scratch(&self, top: &Path) -> bool {
        let scope = self.scope();
        if top.starts_with(&scope.root) || scope.root.starts_with(top) {
            scope.root.join(".git").is_file()
                && scope.protected.iter().any(|tree| tree.join(".git").exists())
        } else {
            scope.temp.iter().any(|temp| top.starts_with(temp))
        }
    }
}
