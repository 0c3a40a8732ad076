//! What has been installed in a worktree, and from which manifests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_os::{blocking, replace};
use serde::{Deserialize, Serialize};

use super::manifest::Manifests;
use super::status::GitStatus;
use crate::cannot;
use crate::folder::is_inside;

const FILE: &str = "muleteer-installed.json";

/// A stored format. Paths are relative to the worktree's root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct InstallRecord {
    /// What copying or installing made.
    pub(super) paths: BTreeSet<PathBuf>,
    /// Dependency folders that git tracks. They are the project's files like any other.
    pub(super) tracked: BTreeSet<PathBuf>,
    /// The manifests that `paths` were installed from.
    pub(super) manifests: Manifests,
    /// The `paths` that are still being copied.
    pub(super) copying: BTreeSet<PathBuf>,
    /// The worktree's status before an install that has not finished.
    pub(super) installing: Option<GitStatus>,
    /// The manifests from which the last install failed.
    pub(super) failed: Option<Manifests>,
    /// The `setup` command that made `paths`. Cleared if one of them goes missing.
    pub(super) setup: Option<String>,
    /// Installing has succeeded here before, so a failure is likely due to an agent's edit.
    pub(super) has_succeeded: bool,
    /// A virtual environment that the project lacks, and that is activated for commands.
    pub(super) activated: Option<PathBuf>,
}

impl InstallRecord {
    pub(super) fn load(root: &Path) -> Option<Self> {
        let mut record: Self = serde_json::from_slice(&fs::read(location(root)).ok()?).ok()?;
        // Commands can write the record, so it may name nothing outside the worktree.
        record.paths.retain(|path| is_inside(path));
        record.manifests.retain(|path, _| is_inside(path));
        Some(record)
    }

    pub(super) async fn save(&self, root: &Path) -> Result<(), Fault> {
        let (record, root) = (self.clone(), root.to_owned());
        blocking(move || {
            crate::worktree::exclude_in(&root, &record.paths)?;
            let path = location(&root);
            let json = serde_json::to_vec(&record).map_err(std::io::Error::from);
            json.and_then(|json| replace(&path, &json)).map_err(cannot("write", &path))
        })
        .await
    }
}

/// The record is in the worktree's git folder, which outlives a reset and is removed with the
/// worktree.
fn location(root: &Path) -> PathBuf {
    let git = root.join(".git");
    let link = fs::read_to_string(&git).unwrap_or_default();
    match link.strip_prefix("gitdir: ") {
        Some(folder) => root.join(folder.trim_end_matches('\n')).join(FILE),
        None if git.is_dir() => git.join(FILE),
        None => root.with_added_extension(FILE),
    }
}
