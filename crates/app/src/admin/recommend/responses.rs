//! What users and analysts have done about proposals. This is a stored format: only add variants
//! and defaulted fields.

use jiff::Timestamp;
use muleteer_core::Key;
use serde::{Deserialize, Serialize};

use super::{Analysis, Proposal, SettingsChange};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Response {
    Ignored {
        id: String,
    },
    Applied {
        change: SettingsChange,
        at: Timestamp,
    },
    Analysed {
        id: String,
        /// A hash of what the analyst saw.
        saw: Key,
        analysis: Analysis,
    },
}

/// Every response, oldest first.
pub(super) struct Responses(pub(super) Vec<Response>);

impl Responses {
    /// When the rollout of the program `wanted` was last ramped.
    pub(super) fn ramped_at(&self, wanted: &str) -> Option<Timestamp> {
        self.0.iter().rev().find_map(|response| match response {
            Response::Applied { change: SettingsChange::Ramp { program, .. }, at }
                if program == wanted =>
            {
                Some(*at)
            }
            _ => None,
        })
    }

    pub(super) fn annotate(&self, proposal: &mut Proposal) {
        for response in &self.0 {
            match response {
                Response::Ignored { id } if *id == proposal.id => proposal.ignored = true,
                Response::Analysed { id, saw, analysis } if *id == proposal.id => {
                    let stale = *saw != Key::of(proposal.analyst_input());
                    proposal.analysis = Some(Analysis { stale, ..analysis.clone() });
                }
                _ => {}
            }
        }
    }
}
