//! The files whose text a command shows.

use std::path::{Path, PathBuf};

use muleteer_os::resolve;

use crate::shell::{self, Touch, UNKNOWN};
use crate::{Gate, programs};

const VIEWERS: [&str; 14] = [
    "awk", "bat", "cat", "cut", "grep", "head", "jq", "less", "more", "nl", "rg", "sed", "tac",
    "tail",
];

impl Gate {
    /// The real paths that `command` gives to programs such as `cat` and `head`. Some may not exist.
    pub fn files_viewed_by(&self, command: &str) -> Vec<PathBuf> {
        let Ok(trace) = shell::trace(command, &self.paths) else { return Vec::new() };
        let viewers = trace.calls.iter().filter(|call| VIEWERS.contains(&call.name()));
        (viewers.flat_map(programs::touches).chain(trace.redirections.iter().cloned()))
            .filter(|(touch, path)| matches!(touch, Touch::Read | Touch::ReadTree) && is_name(path))
            .filter_map(|(_, path)| resolve(&path).ok())
            .collect()
    }
}

/// Options count among the arguments that may be files.
fn is_name(path: &Path) -> bool {
    let is_option = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"));
    !is_option && !path.to_string_lossy().contains(UNKNOWN)
}
