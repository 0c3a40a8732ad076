//! The levels of sandbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How much the operating system enforces, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    None,
    /// Landlock alone.
    Landlock,
    /// Seatbelt, on macOS.
    Seatbelt,
    /// Landlock inside bubblewrap.
    Bubblewrap,
}

/// A level, with the path of the program that enforces it if that must be searched for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Backend {
    #[default]
    None,
    Landlock,
    Seatbelt,
    Bubblewrap(PathBuf),
}

impl Backend {
    pub(crate) fn level(&self) -> Level {
        match self {
            Self::None => Level::None,
            Self::Landlock => Level::Landlock,
            Self::Seatbelt => Level::Seatbelt,
            Self::Bubblewrap(_) => Level::Bubblewrap,
        }
    }
}
