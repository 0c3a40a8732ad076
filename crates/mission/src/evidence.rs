//! What workers report, and how far it is believed.

use muleteer_core::Route;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::packet::clip;

const LONGEST_SUMMARY: usize = 4_000;
const LONGEST_DETAIL: usize = 500;
const MAX_DETAILS: usize = 32;

/// A worker's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub(crate) status: ReportStatus,
    pub(crate) summary: String,
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
}

/// How a worker says that its task went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReportStatus {
    Completed,
    Blocked,
}

/// One report, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    /// `e1`, `e2` and so on.
    pub id: String,
    /// The task that it is about.
    pub task: String,
    /// The step that reported it.
    pub step: String,
    /// Who did that step.
    pub route: Option<Route>,
    /// The commit that the step began from.
    pub commit: String,
    /// In the worker's words.
    pub summary: String,
    /// The facts that it gave in support.
    pub details: Vec<String>,
    /// How far it is believed.
    pub state: EvidenceState,
    /// Present while it is accepted.
    pub accepted_by: Option<Acceptor>,
}

/// How far evidence is believed. Only what is accepted reaches another agent's packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceState {
    /// It is a claim.
    Proposed,
    /// Later steps are told it.
    Accepted,
    /// The user does not believe it.
    Rejected,
    /// It speaks of a task or a branch that has since changed.
    Stale,
}

/// Who or what accepted evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Acceptor {
    /// `mission accept`.
    #[serde(rename = "user")]
    User,
    /// The work that it reports has passed its checks and its review, and is merged.
    #[serde(rename = "rule:verified")]
    Verified,
    /// It is the finding of an investigation, which could change nothing. Nobody has reviewed it.
    #[serde(rename = "rule:read-only")]
    ReadOnly,
}

impl Report {
    pub(crate) fn schema() -> Value {
        json!({
            "type": "object",
            "required": ["status", "summary"],
            "properties": {
                "status": {"type": "string", "enum": ["completed", "blocked"]},
                "summary": {"type": "string", "description": "What you did or found; or what blocks you"},
                "evidence": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Facts that later tasks need, each with its file or command",
                },
            },
        })
    }

    /// As much of it as is kept.
    pub(crate) fn bounded(self) -> Self {
        let details = self.evidence.iter().take(MAX_DETAILS);
        Self {
            summary: clip(&self.summary, LONGEST_SUMMARY),
            evidence: details.map(|detail| clip(detail, LONGEST_DETAIL)).collect(),
            ..self
        }
    }
}

impl EvidenceState {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Proposed => "proposed",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::Stale => "stale",
        }
    }
}

impl Acceptor {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Verified => "rule:verified",
            Self::ReadOnly => "rule:read-only",
        }
    }
}
