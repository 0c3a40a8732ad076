//! What is kept on disk of a leg that is out, so that a resume can take it up.

use std::fs;
use std::path::Path;

use muleteer_core::Fault;
use serde::{Deserialize, Serialize};

use crate::cannot;

#[derive(Serialize, Deserialize)]
pub(super) struct SegmentRecord {
    /// Its ref.
    pub(super) name: String,
    /// The commit that holds its order.
    pub(super) order: String,
    /// At least this many of its events are in the journal.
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

    pub(super) fn save(&self, file: &Path) -> Result<(), Fault> {
        let write = || muleteer_os::replace(file, &serde_json::to_vec(self)?);
        write().map_err(cannot("write", file))
    }
}
