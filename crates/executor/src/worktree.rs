//! The worktree of a step that asks for one, whichever executor attempts it.

use std::path::{Path, PathBuf};

use muleteer_core::{Attempt, AttemptEvent, Changes, Fault, Host, Key, text};
use muleteer_workspace::{Checkout, Git};

/// The folder, among `worktrees`, of the step whose attempts have `key`.
pub fn folder(worktrees: &Path, key: &Key) -> PathBuf {
    worktrees.join(&key.as_str()[..12])
}

/// Makes it among `worktrees`, or takes up the one that an earlier attempt left.
pub async fn enter(git: &Git, worktrees: &Path, attempt: &Attempt) -> Result<Checkout, Fault> {
    let branch = format!("muleteer/{}/{}", text::slug(&attempt.run), attempt.step);
    Checkout::open(git, &attempt.place, &folder(worktrees, &attempt.key), &branch).await
}

/// Removes it if it holds no work, and otherwise names it in `changes`.
pub async fn leave(checkout: Checkout, changes: &mut Changes, host: &dyn Host) {
    // Git does not see a change to an ignored file.
    let kept = if changes.files.is_empty() {
        checkout.close().await
    } else {
        Ok(Some(checkout.keep().await))
    };
    match kept {
        Ok(kept) => changes.worktree = kept,
        // The answer is paid for, so a failure to tidy up must not lose it.
        Err(fault) => drop(host.emit(AttemptEvent::Notice(fault.message)).await),
    }
}
