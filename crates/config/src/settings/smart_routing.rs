//! The `[smart_routing]` table.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values;

/// How it is decided whether a prompt deserves a mission.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SmartRouting {
    /// False runs every prompt normally.
    pub enabled: bool,
    /// The model or group that settles unclear prompts. With none, the user is asked.
    pub triage: Option<String>,
    /// Seconds for each of its routes to answer.
    #[serde(deserialize_with = "values::seconds", serialize_with = "values::in_seconds")]
    #[schemars(with = "f64")]
    pub triage_timeout: Duration,
    /// False neither reads nor writes routing memory.
    pub memory: bool,
    /// False keeps only the choice "always".
    pub learn: bool,
}

impl Default for SmartRouting {
    fn default() -> Self {
        Self {
            enabled: true,
            triage: None,
            triage_timeout: Duration::from_secs(10),
            memory: true,
            learn: true,
        }
    }
}
