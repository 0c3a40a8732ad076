//! How the content of one file changed.

use serde::{Deserialize, Serialize};

/// A file's diff, or why there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Patch {
    Text {
        /// Counts lines, including any that were cut.
        added: usize,
        /// Counts lines, including any that were cut.
        removed: usize,
        /// A unified diff, from its first `@@`.
        hunks: String,
        /// The hunks stop short of the end.
        cut: bool,
    },
    Binary,
    /// The file may hold secrets.
    Private,
    TooLarge,
    /// The earlier content is not known, or the attempt changed too many files.
    Unknown,
}

impl Patch {
    /// What a reader is told below the hunks, or instead of them.
    pub fn remark(&self) -> Option<&'static str> {
        match self {
            Self::Text { cut: true, .. } => Some("The rest of this diff was too long to keep."),
            Self::Text { hunks, .. } => hunks.is_empty().then_some("No line changed."),
            Self::Binary => Some("A binary file."),
            Self::Private => Some("It may hold secrets, so its content was not kept."),
            Self::TooLarge => Some("Too large to compare."),
            Self::Unknown => Some("Its diff was not kept."),
        }
    }
}
