//! Turns the arguments of `agent()` into a step.

use muleteer_config::{AgentDefinition, AgentTypes, Plugin, parse_effort, parse_model};
use muleteer_core::{Fault, FaultKind, StepSpec};

use super::json::{self, Stringified};

/// About how much more memory JSON takes once it is parsed.
const PARSED_JSON_FACTOR: usize = 8;

/// One call of `agent()`, with its options as text.
pub(super) struct AgentCall {
    pub(super) prompt: String,
    pub(super) schema: Option<Stringified>,
    pub(super) contract: Option<Stringified>,
    pub(super) label: Option<String>,
    pub(super) phase: Option<String>,
    pub(super) agent_type: Option<String>,
    pub(super) model: Option<String>,
    pub(super) effort: Option<String>,
    pub(super) group: Option<String>,
    pub(super) role: Option<String>,
    pub(super) policy: Option<String>,
    pub(super) isolation: Option<String>,
}

/// A step, built from the options that were valid.
pub(super) struct PreparedStep {
    pub(super) spec: StepSpec,
    /// The first reason why the step cannot run.
    pub(super) flaw: Option<Fault>,
    /// Warnings about lines of the agent file that have no effect.
    pub(super) warnings: Vec<String>,
}

impl AgentCall {
    /// About how much memory the step will take.
    pub(super) fn bytes(&self) -> usize {
        let texts = [
            &self.label,
            &self.phase,
            &self.agent_type,
            &self.model,
            &self.group,
            &self.role,
            &self.policy,
        ];
        let parsed = self
            .schema
            .iter()
            .chain(&self.contract)
            .flatten()
            .map(|json| json.len() * PARSED_JSON_FACTOR);
        texts.into_iter().flatten().chain([&self.prompt]).map(String::len).chain(parsed).sum()
    }

    /// `plugin` is the one that the calling script belongs to.
    pub(super) fn prepare(self, agents: &mut AgentTypes, plugin: Option<&Plugin>) -> PreparedStep {
        let usage = |message: &str, hint: &str| Fault::new(FaultKind::Usage, message).hint(hint);
        let mut flaws = Vec::new();
        if self.prompt.trim().is_empty() {
            flaws.push(usage(
                "`agent()` was given no prompt",
                "pass text, or an array of lines, as its first argument",
            ));
        }
        let definition = self
            .agent_type
            .map_or(Ok(AgentDefinition::default()), |name| agents.find(&name, plugin));
        let definition = definition.map_err(|unknown| flaws.push(unknown)).unwrap_or_default();
        let schema = self.schema.map(json::read).transpose().unwrap_or_else(|problem| {
            flaws.push(usage(
                &format!("the schema {problem}"),
                "pass a JSON Schema; it can refer to itself with `$ref`",
            ));
            None
        });
        let contract = self.contract.map(json::read).transpose().unwrap_or_else(|problem| {
            flaws.push(usage(&format!("the contract {problem}"), "pass plain data"));
            None
        });
        let isolation = self.isolation.or(definition.isolation);
        if isolation.as_deref() == Some("remote") {
            flaws.push(usage(
                "`isolation: 'remote'` is not available",
                "use `isolation: 'worktree'`, or leave it out",
            ));
        }
        let spec = StepSpec {
            prompt: self.prompt,
            label: self.label,
            phase: self.phase,
            schema,
            contract,
            agent: definition.agent,
            model: self.model.as_deref().and_then(parse_model),
            effort: self.effort.as_deref().and_then(parse_effort),
            group: self.group,
            role: self.role,
            policy: self.policy,
            worktree: isolation.as_deref() == Some("worktree"),
            parent: None,
            options: Default::default(),
        };
        PreparedStep { spec, flaw: flaws.into_iter().next(), warnings: definition.warnings }
    }
}
