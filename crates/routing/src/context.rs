//! What a run brings to routing, besides the settings.

use std::collections::BTreeMap;

use muleteer_config::{Binding, Sequence};
use muleteer_core::{Fault, FaultKind, Profile, Thinking};
use serde::{Deserialize, Serialize};

/// The run that steps are routed for.
#[derive(Clone, Debug, Default)]
pub struct RoutingContext {
    /// The workflow's name, `task`, or a program of the user's.
    pub program: String,
    /// The run's name, which decides its arm of a rollout.
    pub run: String,
    pub overrides: Overrides,
    pub runners: Vec<Profile>,
}

/// The flags that choose routes. The journal stores them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    pub runner: Option<String>,
    pub model: Option<String>,
    pub group: Option<String>,
    /// Each `--alias`.
    pub aliases: BTreeMap<String, String>,
    pub thinking: Option<Thinking>,
    /// Replaces the program's `escalate`.
    pub escalate: Option<String>,
    pub sequence: Option<Sequence>,
}

impl Overrides {
    pub(crate) fn binding(&self) -> Result<Binding, Fault> {
        if self.model.is_some() && self.group.is_some() {
            return Err(Fault::new(FaultKind::Usage, "--model and --group both choose the model")
                .hint("pass only one"));
        }
        let group =
            self.group.as_ref().map(|group| format!("#{}", group.trim().trim_start_matches('#')));
        Ok(Binding {
            runner: self.runner.clone(),
            model: self.model.clone().or(group),
            thinking: self.thinking,
        })
    }
}
