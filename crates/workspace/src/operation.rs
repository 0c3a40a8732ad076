//! Git commands that stop halfway and wait for the user.

use std::path::Path;

use crate::Git;

/// The file in the git folder that marks each command. `git am` shares its folder with `git
/// rebase`.
const MARKERS: [(&str, &str); 5] = [
    ("rebase-apply/applying", "am"),
    ("rebase-apply", "rebase"),
    ("rebase-merge", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("BISECT_LOG", "bisect"),
];

/// The git command that is unfinished in the checkout at `root`, if any.
///
/// It is one of `rebase`, `merge`, `bisect`, `cherry-pick`, `revert` and `am`.
pub async fn operation_in_progress(git: &Git, root: &Path) -> Option<&'static str> {
    let folder = git.path(root, "--git-dir").await.ok()?;
    if let Some((_, command)) = MARKERS.iter().find(|(marker, _)| folder.join(marker).exists()) {
        return Some(command);
    }
    // These are references, which need not be files.
    for (marker, command) in [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
        if git.commit(root, marker).await.is_some() {
            return Some(command);
        }
    }
    // A series of cherry-picks or reverts may have stopped between two commits.
    let todo = std::fs::read(folder.join("sequencer/todo")).ok()?;
    Some(if todo.starts_with(b"revert") { "revert" } else { "cherry-pick" })
}
