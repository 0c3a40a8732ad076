//! One rule of routing memory.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Signature;

/// How often the user must choose alike before that is done unasked.
pub(super) const CHOICES_TO_LEARN: u32 = 3;

/// What the user chose for prompts of one shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Never given to another rule, short of a reset.
    pub id: u32,
    pub action: Action,
    pub source: Source,
    /// The first prompt's signature. It is never updated, so a rule cannot drift.
    pub signature: Signature,
    /// How often the user made this choice.
    pub choices: u32,
    /// A disabled rule is kept, but does not apply.
    pub enabled: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A way to run a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// With a planner, workers and a reviewer.
    Mission,
    /// With one agent.
    Normal,
}

/// Where a rule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// The user said "always".
    Explicit,
    /// The user's choices for single prompts.
    Learned,
}

impl Rule {
    /// `active`, `learning` or `disabled`.
    pub fn state(&self) -> &'static str {
        match self.source {
            _ if !self.enabled => "disabled",
            Source::Learned if self.choices < CHOICES_TO_LEARN => "learning",
            Source::Learned | Source::Explicit => "active",
        }
    }
}
