//! Decides from a prompt's signals, then routing memory, then a model's opinion.

use serde::Serialize;

use crate::memory::Precedent;
use crate::signature::Size;
use crate::{Action, Memory, Opinion, Signal, Signature};

/// What to do with a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    /// Give it to one agent.
    Normal,
    /// Ask the user.
    SuggestMission,
    /// Start a mission, because the user chose that for similar prompts.
    AutoMission,
}

/// What decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Smart Routing is off.
    Disabled,
    /// The work is destructive, so the user must decide.
    Destructive,
    /// The prompt's signals were clear.
    Signals,
    /// The user's earlier choices agree.
    Memory,
    /// The user's earlier choices disagree.
    Conflict,
    /// The triage route gave a confident opinion.
    Triage,
    /// Nothing settled the question.
    Unclear,
}

/// A decision, and how it came about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assessment {
    pub decision: Decision,
    pub decided_by: Basis,
    /// One line for the user. It may quote a model.
    pub reason: String,
    /// The ids of the rules of routing memory that applied.
    pub rules: Vec<u32>,
}

/// Decides without a model. `memory` is not called for a plain or a destructive prompt.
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
    let (precedent, rules) = memory().recall(signature);
    let (decision, basis, reason) = match (precedent, size) {
        (Precedent::Settled(Action::Mission), _) => {
            (AutoMission, Basis::Memory, "you chose a mission for similar tasks")
        }
        (Precedent::Settled(Action::Normal), _) => {
            (Normal, Basis::Memory, "you chose to run similar tasks normally")
        }
        (Precedent::Conflict, _) => {
            (SuggestMission, Basis::Conflict, "you chose both ways for similar tasks")
        }
        (Precedent::Nothing, Size::Staged) => {
            (SuggestMission, Basis::Signals, "it looks like work in several stages")
        }
        (Precedent::Nothing, _) => {
            (SuggestMission, Basis::Unclear, "it may be more than one piece of work")
        }
    };
    Assessment { rules, ..Assessment::new(decision, basis, reason) }
}

impl Assessment {
    /// The assessment of every prompt while Smart Routing is off.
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
