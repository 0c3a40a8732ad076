//! How every front end describes changed files.

use muleteer_app::changes::{EarlierCopy, Restoration};
use muleteer_core::text::some_of;
use muleteer_core::{ChangeKind, RunChanges};

/// Why a change is approximate.
pub const APPROXIMATE: &str =
    "only seen around a command, in a tree shared with you or another step";

pub fn verb(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Removed => "removed",
    }
}

/// Warnings about the user's work that a run has replaced.
pub fn run_warnings(changes: &RunChanges) -> Vec<String> {
    let lists = [
        (
            &changes.overwritten,
            "commands changed or removed uncommitted work, which `undo` restores, in",
        ),
        (&changes.unrecoverable, "no snapshot holds what was in"),
    ];
    let lists = lists.into_iter().filter(|(paths, _)| !paths.is_empty());
    let stashes = changes.dropped_stashes.iter().map(|commit| {
        format!("an entry of your stash was dropped, which `git stash store {commit}` puts back")
    });
    lists.map(|(paths, what)| format!("{what} {}", some_of(paths))).chain(stashes).collect()
}

/// Warnings about files that `undo` or `apply` could not write in full.
pub fn restoration_warnings(Restoration { files, .. }: &Restoration) -> Vec<String> {
    let lists = [
        (
            &files.left_out,
            "left as they are, since snapshots hold no secret file and no very large one",
        ),
        (
            &files.redacted,
            "these now say [redacted] where they held a key, which snapshots never keep",
        ),
    ];
    let lists = lists.into_iter().filter(|(paths, _)| !paths.is_empty());
    let warnings = lists.map(|(paths, what)| {
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        format!("{what}: {}", paths.join(", "))
    });
    warnings.collect()
}

/// Where to find what `undo` could not put back.
pub fn saved_copy(EarlierCopy { path, copy }: &EarlierCopy) -> String {
    format!("what the run found in {path} is saved as {copy}")
}
