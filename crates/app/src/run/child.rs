//! A task that another program's agent has spawned.

use std::sync::Arc;

use muleteer_core::{AgentType, StepSpec, Thinking, ToolCall};
use serde::{Deserialize, Serialize};

/// What such a task has from its parent. Part of a stored launch: only add defaulted fields.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Child {
    /// The level for a route that names none.
    pub thinking: Option<Thinking>,
}

impl Child {
    /// `step` as a child, which like any other cannot spawn.
    pub(crate) fn adopt(self, step: StepSpec) -> StepSpec {
        let general = || AgentType { name: "general-purpose".to_owned(), ..AgentType::default() };
        let mut agent = step.agent.map_or_else(general, Arc::unwrap_or_clone);
        agent.disallowed_tools.push(ToolCall::SPAWN.to_owned());
        StepSpec { agent: Some(agent.into()), effort: self.thinking, ..step }
    }
}
