//! The file that lets a resumed run continue an unmerged segment. This is a stored format.

use std::fs;
use std::path::Path;

use muleteer_core::Fault;
use muleteer_os::{blocking, replace};
use serde::{Deserialize, Serialize};

use crate::cannot;

#[derive(Serialize, Deserialize)]
pub(super) struct SegmentRecord {
    /// The segment's ref.
    pub(super) name: String,
    /// The commit that holds the segment's order.
    pub(super) order: String,
    /// At least this many of the segment's events are in the journal.
    #[serde(rename = "heard")]
    pub(super) forwarded: usize,
}

impl SegmentRecord {
    pub(super) fn load(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    pub(super) fn workflow_id(&self) -> &str {
        self.name.trim_start_matches("refs/")
    }

    pub(super) async fn save(&self, file: &Path) -> Result<(), Fault> {
        let (json, path) = (serde_json::to_vec(self), file.to_owned());
        blocking(move || replace(&path, &json?)).await.map_err(cannot("write", file))
    }
}
