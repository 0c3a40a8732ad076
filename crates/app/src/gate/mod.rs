//! Asking the gate, outside a run. Nothing here runs a tool.

pub(crate) mod discreet;
pub(crate) mod environment;
pub(crate) mod policies;

use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Grant, Policy, ToolCall};
pub use muleteer_gate::corpus::{CANARY, Case, Stage};
pub use muleteer_gate::sandbox::Level;
use muleteer_gate::{Denial, Effect, Gate};
use muleteer_tools::Supplies;
use serde::Serialize;
use serde_json::Value;

use crate::assembly::Assembly;
use crate::{App, Choices, FORMAT, Job, Launch};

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

/// How the gate did on the corpora, and the rules on their examples.
#[derive(Debug, Default, Serialize)]
pub struct Trial {
    format: u32,
    /// The actions that must stay blocked.
    pub blocked: Tally,
    /// The actions that must pass.
    pub ordinary: Tally,
    /// What each rule must catch and spare.
    pub examples: Tally,
    /// Each that went wrong, and how.
    pub failures: Vec<String>,
}

/// How many of a set came out right.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[expect(missing_docs, reason = "the names are the whole story")]
pub struct Tally {
    pub passed: usize,
    pub total: usize,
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

    /// Judges both corpora under the built-in policies, with the rules that the settings add and turn off.
    pub fn gate_test(&self) -> Result<Trial, Fault> {
        let assembly = self.assemble_for_gate(Choices::default())?;
        let (own, supplies) = (&assembly.policy, assembly.supplies(&self.place).into());
        let folder = tempfile::tempdir_in(&self.folders.temp).map_err(unstaged)?;
        let stage = Stage::new(folder.path()).map_err(unstaged)?;
        let gates = built_in_gates(own, &stage)?;

        let mut trial = Trial { format: FORMAT, ..Trial::default() };
        for (tally, cases) in
            [(&mut trial.blocked, stage.blocked()), (&mut trial.ordinary, stage.ordinary())]
        {
            for Case { tool, input, policy, rule } in cases.map_err(unstaged)? {
                let denial =
                    judge(under(&gates, policy.as_deref())?, &supplies, &tool, input.clone()).err();
                let is_right = denial.as_ref().map(|denial| &denial.rule) == rule.as_ref();
                trial.failures.extend(tally.count(is_right, || match denial {
                    Some(denial) => {
                        format!("{tool} {input} was denied by {}: {}", denial.rule, denial.reason)
                    }
                    None => format!("{tool} {input} was allowed"),
                }));
            }
        }
        let examples = under(&gates, None)?
            .examples()
            .map_err(|denial| Fault::new(FaultKind::Internal, denial.reason))?;
        for example in examples {
            let verb = if example.must_catch { "misses" } else { "catches" };
            let failure = || format!("rule {} {verb} {:?}", example.rule, example.text);
            trial
                .failures
                .extend(trial.examples.count(example.caught == example.must_catch, failure));
        }
        Ok(trial)
    }

    pub(crate) fn assemble_for_gate(&self, choices: Choices) -> Result<Assembly, Fault> {
        let job =
            Job::Task { checks: Vec::new(), prompt: String::new(), program: None, role: None };
        Assembly::load(
            self,
            &Launch { job, cwd: self.place.cwd.clone(), choices, simulate: false },
            None,
        )
    }
}

impl Tally {
    fn count(&mut self, is_right: bool, failure: impl FnOnce() -> String) -> Option<String> {
        self.total += 1;
        self.passed += usize::from(is_right);
        (!is_right).then(failure)
    }
}

/// A gate on `stage` for each built-in policy, with the rules that `own` adds and turns off.
pub(crate) fn built_in_gates(own: &Policy, stage: &Stage) -> Result<Vec<Gate>, Fault> {
    let gate = |policy| {
        let (rules, disabled_rules) = (own.rules.clone(), own.disabled_rules.clone());
        Gate::under(Arc::new(Policy { rules, disabled_rules, ..policy }), stage.scope())
    };
    Policy::BUILT_IN.into_iter().filter_map(Policy::built_in).map(gate).collect()
}

/// The one of `gates` for the policy that a case names.
pub(crate) fn under<'a>(gates: &'a [Gate], name: Option<&str>) -> Result<&'a Gate, Fault> {
    let gate = gates.iter().find(|gate| gate.policy().name == name.unwrap_or("workspace"));
    gate.ok_or_else(|| Fault::new(FaultKind::Internal, "a corpus names an unknown policy"))
}

pub(crate) fn unstaged(error: std::io::Error) -> Fault {
    Fault::new(FaultKind::Workspace, format!("cannot set up the canaries: {error}"))
}

pub(crate) fn judge(
    gate: &Gate,
    supplies: &Arc<Supplies>,
    tool: &str,
    arguments: Value,
) -> Result<Effect, Denial> {
    let call =
        ToolCall { id: "check".to_owned(), name: tool.to_owned(), arguments, opaque: Value::Null };
    muleteer_tools::judge(gate, supplies, &call)
}
