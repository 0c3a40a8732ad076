//! Changes to git's config. A step may set harmless preferences in a repository of its own.

use std::path::{Path, PathBuf};

use muleteer_os::resolve_or_keep;

use crate::denial::CONTROLS;
use crate::programs::git;
use crate::shell::{Call, Trace, UNKNOWN};
use crate::{Denial, Gate};

impl Gate {
    /// The working tree in which `call` sets a harmless preference, unless it is the user's repository.
    pub(crate) fn tree_of_preference(&self, call: &Call, trace: &Trace) -> Option<PathBuf> {
        let tree = git::sets_preference(call).then(|| working_tree(call, trace))??;
        let link = tree.join(".git");
        let is_users = tree == self.scope().root && self.paths.had_repository;
        (!is_users && !link.is_symlink() && !link.is_file()).then_some(tree)
    }
}

/// The working tree that `call` acts on, if that is plain to see. `trace` may be about to create it.
fn working_tree(call: &Call, trace: &Trace) -> Option<PathBuf> {
    if git::is_redirected(trace) {
        return None;
    }
    let created: Vec<_> =
        trace.calls.iter().filter_map(git::creates).map(|it| resolve_or_keep(&it)).collect();
    let is_top = |folder: &&Path| {
        created.iter().any(|new| new == folder)
            || folder.ends_with(UNKNOWN.to_string())
            || folder.join(".git").exists()
    };
    resolve_or_keep(&git::folder(call)?).ancestors().find(is_top).map(Path::to_owned)
}

/// Says how to do without writing git's config, if that is why `path` was refused.
pub(crate) fn advise(mut denial: Denial, path: &Path) -> Denial {
    if path == Path::new(git::GLOBAL_CONFIG) {
        denial = Denial::new(CONTROLS, "this would change git's config for the user", "");
    } else if !(denial.rule == CONTROLS && path.ends_with(".git/config")) {
        return denial;
    }
    denial.advice = "leave it out, or give a setting to the one command that needs it, as in \
                     `git -c user.name=NAME -c user.email=ADDRESS commit`"
        .to_owned();
    denial
}
