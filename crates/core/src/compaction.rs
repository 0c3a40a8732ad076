//! The replacement of a step's conversation, and why it happened.

use serde::{Deserialize, Serialize};

use crate::{Message, StepProgress};

/// A conversation that takes the place of a step's current one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Compaction {
    /// Decides what becomes of the step's [`StepProgress`].
    pub reason: CompactionReason,
    pub messages: Vec<Message>,
}

/// Why a conversation was replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionReason {
    /// The conversation outgrew the model's window.
    Summary,
    /// Another agent took the step over, and gets a briefing.
    Handoff,
    /// A fleet lost the work since its last checkpoint, at which the step had this progress.
    Rewind(Box<StepProgress>),
    /// All of the step's work is out of reach, so it starts over.
    Restart,
}

/// Release 0.1.0 stored the messages alone.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Messages(Vec<Message>),
    WithReason { reason: CompactionReason, messages: Vec<Message> },
}

impl From<Stored> for Compaction {
    fn from(stored: Stored) -> Self {
        let (reason, messages) = match stored {
            Stored::WithReason { reason, messages } => (reason, messages),
            Stored::Messages(none) if none.is_empty() => (CompactionReason::Restart, none),
            Stored::Messages(messages) => (CompactionReason::Summary, messages),
        };
        Self { reason, messages }
    }
}
