//! A run's policy and its shell's variables, and asking the gate outside a run. Nothing here runs a tool.

mod checks;
pub(crate) mod discreet;
pub(crate) mod environment;
pub(crate) mod policies;
pub(crate) mod trial;
mod verdict;

use std::sync::Arc;

use muleteer_core::{Fault, ToolCall};
use muleteer_gate::{Denial, Effect, Gate};
use muleteer_tools::ToolResources;
use serde_json::Value;

pub use self::trial::{Tally, Trial};
pub use self::verdict::Verdict;
use crate::run::assembly::Assembly;
use crate::{App, Choices, Job, Launch};

impl App {
    pub(crate) fn assemble_for_gate(&self, choices: Choices) -> Result<Assembly, Fault> {
        let job =
            Job::Task { checks: Vec::new(), prompt: String::new(), program: None, role: None };
        let launch = Launch { job, cwd: self.place.cwd.clone(), choices, simulate: false };
        Assembly::load(self, &launch, None)
    }
}

pub(crate) fn judge(
    gate: &Gate,
    supplies: &Arc<ToolResources>,
    tool: &str,
    arguments: Value,
) -> Result<Effect, Denial> {
    let call =
        ToolCall { id: "check".to_owned(), name: tool.to_owned(), arguments, opaque: Value::Null };
    muleteer_tools::judge(gate, supplies, &call)
}
