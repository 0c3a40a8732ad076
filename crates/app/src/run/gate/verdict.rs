//! What the gate would say of a call, before anything makes it.

use muleteer_core::{Fault, Grant};
use muleteer_gate::{Effect, Gate};
use muleteer_sandbox::Level;
use serde::Serialize;
use serde_json::Value;

use super::judge;
use crate::view::document::FORMAT;
use crate::{App, Choices};

/// What the gate says of one tool call.
#[derive(Debug, Serialize)]
pub struct Verdict {
    format: u32,
    /// `allow` or `deny`.
    pub verdict: &'static str,
    /// The policy that was applied.
    pub policy: String,
    /// The check or the rule that refused it.
    pub rule: Option<String>,
    /// Why.
    pub reason: String,
    /// What the model would be told to do instead.
    pub advice: Option<String>,
    /// What would allow it.
    pub grant: Option<Grant>,
    /// It would stop the step.
    pub critical: bool,
    /// The level that would hold commands on this machine.
    pub sandbox: Level,
    /// What the user should know besides.
    pub notices: Vec<String>,
}

impl Verdict {
    /// Whether the call would run.
    pub fn allows(&self) -> bool {
        self.rule.is_none()
    }
}

impl App {
    /// What the gate would say if a task's agent called `tool` with `input`.
    pub fn gate_check(&self, tool: &str, input: Value, choices: Choices) -> Result<Verdict, Fault> {
        let assembly = self.assemble_for_gate(choices)?;
        let (policy, machine) = (&assembly.policy, assembly.machine(&self.place));
        machine.sandbox.satisfies(policy)?;
        let gate = Gate::under(policy.clone(), machine.scope(&self.place))?;
        let judged = judge(&gate, &assembly.supplies(&self.place).into(), tool, input);
        let sandbox = policy.sandboxed.then_some(&machine.sandbox);
        let denial = judged.as_ref().err();
        let reason = match &judged {
            Ok(Effect::Reads) => "it changes no file, and no rule objects",
            Ok(Effect::Mutates) => "it keeps to the policy, and no rule objects",
            Err(denial) => &denial.reason,
        };
        Ok(Verdict {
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
}
