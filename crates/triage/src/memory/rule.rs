//! One thing that routing memory knows.

use std::fmt;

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
    /// What was chosen.
    pub action: Action,
    /// How it came to be.
    pub source: Source,
    /// That of the first prompt, so that a rule never drifts.
    pub signature: Signature,
    /// How often it was chosen.
    pub choices: u32,
    /// False keeps it, and gives it no say.
    pub enabled: bool,
    /// The first choice.
    pub created_at: Timestamp,
    /// The latest choice.
    pub updated_at: Timestamp,
}

/// A way to run a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// With a planner, workers and a reviewer.
    Mission,
    /// With one agent.
    Normal,
}

/// Where a rule came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
