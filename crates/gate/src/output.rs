//! What a tool's output shows the model: injected instructions, hidden files, and the files it read.

use std::path::{Path, PathBuf};

use muleteer_os::resolve;

use crate::rules::Subject;
use crate::shell::{self, Touch, UNKNOWN};
use crate::{Denial, Gate, programs};

const VIEWERS: [&str; 14] = [
    "awk", "bat", "cat", "cut", "grep", "head", "jq", "less", "more", "nl", "rg", "sed", "tac",
    "tail",
];

/// How many marks of a line are tried as the end of a file's name.
const MAX_MARKS: usize = 8;

impl Gate {
    /// Looks for prompt injection in what a tool gave.
    pub fn scan_output(&self, output: &str) -> Result<(), Denial> {
        let critical = self.policy.stops_on_injection;
        self.rules.scan(Subject::Output, output, None).map_err(|found| Denial { critical, ..found })
    }

    /// Drops the lines of a command's `output` that start with the name of a hidden file in the project.
    pub fn skip_hidden(&self, output: &mut String) {
        let is_hidden = |name: &str| {
            let path: PathBuf = self.paths.cwd().join(name).components().collect();
            path.starts_with(&self.scope().root) && self.hides(&path) && path.is_file()
        };
        // A colon follows the name of a match, and a hyphen that of a line around it.
        let is_shown = |line: &&str| {
            let start = line.split(' ').next().unwrap_or_default();
            let mut marks = start.match_indices([':', '-']).take(MAX_MARKS);
            !marks.any(|(at, _)| is_hidden(&start[..at]))
        };
        *output = output.split_inclusive('\n').filter(is_shown).collect();
    }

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
