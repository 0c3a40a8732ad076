//! What the gate would say of a call, before anything makes it.

use muleteer_core::{Fault, Grant};
use muleteer_gate::Effect;
use muleteer_sandbox::Level;
use serde::Serialize;
use serde_json::Value;

use super::judge;
use crate::App;
use crate::run::{Assembly, Choices};
use crate::view::document::FORMAT;

/// What the gate says of one tool call.
#[derive(Debug, Serialize)]
pub struct GateDecision {
    format: u32,
    /// `allow` or `deny`.
    pub verdict: &'static str,
    pub policy: String,
    /// The check or the rule that refused the call.
    pub rule: Option<String>,
    pub reason: String,
    /// What the model would be told to do instead.
    pub advice: Option<String>,
    /// What would allow the call.
    pub grant: Option<Grant>,
    /// The denial would stop the step.
    pub critical: bool,
    /// The level that would hold commands on this machine.
    pub sandbox: Level,
    pub notices: Vec<String>,
}

impl GateDecision {
    pub fn allows(&self) -> bool {
        self.rule.is_none()
    }
}

/// What the gate would say if a task's agent called `tool` with `input`.
pub fn check(app: &App, tool: &str, input: Value, choices: Choices) -> Result<GateDecision, Fault> {
    let assembly = Assembly::without_job(app, choices)?;
    let policy = &assembly.policy;
    assembly.sandbox.satisfies(policy)?;
    let gate = assembly.gate(&app.place)?;
    let judged = judge(&gate, &assembly.tool_resources(&app.place).into(), tool, input);
    let sandbox = policy.sandboxed.then_some(&assembly.sandbox);
    let denial = judged.as_ref().err();
    let reason = match &judged {
        Ok(Effect::Reads) => "it changes no file, and no rule objects",
        Ok(Effect::Mutates) => "it keeps to the policy, and no rule objects",
        Err(denial) => &denial.reason,
    };
    Ok(GateDecision {
        format: FORMAT,
        verdict: if judged.is_ok() { "allow" } else { "deny" },
        policy: policy.name.clone(),
        rule: denial.map(|denial| denial.rule.clone()),
        reason: assembly.secrets().redact(reason.to_owned()),
        advice: denial.map(|denial| denial.advice.clone()),
        grant: denial.and_then(|denial| denial.grant.clone()),
        critical: denial.is_some_and(|denial| denial.critical),
        sandbox: sandbox.map_or(Level::None, |sandbox| sandbox.level()),
        notices: assembly
            .notices
            .iter()
            .cloned()
            .chain(sandbox.and_then(|sandbox| sandbox.shortfall()))
            .collect(),
    })
}
