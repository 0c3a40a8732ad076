//! Keeps hidden files out of what a recursive search prints.

use std::path::PathBuf;

use crate::Gate;

/// How many marks of a line are tried as the end of a file's name.
const MAX_MARKS: usize = 8;

impl Gate {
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
}
