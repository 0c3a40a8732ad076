//! Workers' reports, and the evidence that is made of them.

use muleteer_core::Route;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoStaticStr;

use crate::packet::clip;

const LONGEST_SUMMARY: usize = 4_000;
const LONGEST_DETAIL: usize = 500;
const MAX_DETAILS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub(crate) status: ReportStatus,
    pub(crate) summary: String,
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReportStatus {
    Completed,
    Blocked,
}

/// One worker's report, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    /// `e1`, `e2` and so on.
    pub id: String,
    pub task: String,
    /// The step that gave the report.
    pub step: String,
    /// The route of that step.
    pub route: Option<Route>,
    /// The commit that the step began from.
    pub commit: String,
    pub summary: String,
    /// The facts that the worker gave to support `summary`.
    pub details: Vec<String>,
    pub state: EvidenceState,
    /// Set while `state` is `Accepted`.
    pub accepted_by: Option<Acceptor>,
}

/// Only accepted evidence reaches another agent's packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EvidenceState {
    /// Nobody has accepted or rejected the evidence.
    Proposed,
    Accepted,
    Rejected,
    /// The task or the branch has changed since the report.
    Stale,
}

/// Who or what accepted evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
pub enum Acceptor {
    /// The user ran `mission accept`.
    #[serde(rename = "user")]
    #[strum(serialize = "user")]
    User,
    /// The reported work has passed its checks and its review, and is merged.
    #[serde(rename = "rule:verified")]
    #[strum(serialize = "rule:verified")]
    Verified,
    /// An investigation reported this, and could change nothing. Nobody has reviewed it.
    #[serde(rename = "rule:read-only")]
    #[strum(serialize = "rule:read-only")]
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

    /// Cuts the report to the size that is stored.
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
        self.into()
    }
}

impl Acceptor {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
