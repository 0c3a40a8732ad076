//! The order in which signals, memory and a model have their say.

use std::fmt;

use serde::Serialize;

use crate::memory::Recollection;
use crate::signature::Size;
use crate::{Action, Memory, Opinion, Signal, Signature};

/// What to do with a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Give it to one agent.
    Normal,
    /// Ask the user.
    SuggestMission,
    /// Start a mission, as the user chose for its like.
    AutoMission,
}

/// What decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Smart Routing is off.
    Disabled,
    /// The work is destructive, so only the user may.
    Destructive,
    /// The prompt was clear.
    Signals,
    /// Earlier choices.
    Memory,
    /// Earlier choices, by disagreeing.
    Conflict,
    /// The triage route.
    Triage,
    /// Nothing did.
    Unclear,
}

/// A decision, and how it came about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assessment {
    /// What to do.
    pub decision: Decision,
    /// What decided.
    pub decided_by: Basis,
    /// One line for the user. It may quote a model.
    pub reason: String,
    /// The rules of routing memory that had a say.
    pub rules: Vec<u32>,
}

/// Decides without a model. A plain prompt never has `memory` called.
pub fn judge(signature: &Signature, memory: impl FnOnce() -> Memory) -> Assessment {
    use Decision::{AutoMission, Normal, SuggestMission};
    if signature.has(Signal::Destructive) {
        let reason = "it may destroy something that cannot be got back";
        return Assessment::new(SuggestMission, Basis::Destructive, reason);
    }
    let size = signature.size();
    if size == Size::Plain {
        return Assessment::new(Normal, Basis::Signals, "it is a question, or one piece of work");
    }
    let (recollection, rules) = memory().recall(signature);
    let (decision, basis, reason) = match (recollection, size) {
        (Recollection::Settled(Action::Mission), _) => {
            (AutoMission, Basis::Memory, "you chose a mission for similar tasks")
        }
        (Recollection::Settled(Action::Normal), _) => {
            (Normal, Basis::Memory, "you chose to run similar tasks normally")
        }
        (Recollection::Conflict, _) => {
            (SuggestMission, Basis::Conflict, "you chose both ways for similar tasks")
        }
        (Recollection::Nothing, Size::Staged) => {
            (SuggestMission, Basis::Signals, "it looks like work in several stages")
        }
        (Recollection::Nothing, _) => {
            (SuggestMission, Basis::Unclear, "it may be more than one piece of work")
        }
    };
    Assessment { rules, ..Assessment::new(decision, basis, reason) }
}

impl Assessment {
    /// For every prompt while Smart Routing is off.
    pub fn disabled() -> Self {
        Self::new(Decision::Normal, Basis::Disabled, "Smart Routing is off in the settings")
    }

    fn new(decision: Decision, decided_by: Basis, reason: impl Into<String>) -> Self {
        Self { decision, decided_by, reason: reason.into(), rules: Vec::new() }
    }
}

/// A model only proposes, so it can never start a mission.
impl From<Opinion> for Assessment {
    fn from(opinion: Opinion) -> Self {
        let (decision, basis, says) = match opinion.mode {
            _ if !opinion.is_confident() => (Decision::SuggestMission, Basis::Unclear, "is unsure"),
            Action::Mission => (Decision::SuggestMission, Basis::Triage, "advises a mission"),
            Action::Normal => (Decision::Normal, Basis::Triage, "advises one agent"),
        };
        let reason = format!("the triage route {says}: {}", opinion.reason);
        Self::new(decision, basis, reason.trim_end_matches([':', ' ', '.']))
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
