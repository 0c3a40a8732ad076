//! `gate test`: the corpora and the rules' own examples.

use std::path::Path;
use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Policy};
use muleteer_gate::Gate;
use muleteer_gate::corpus::{Case, Fixture};
use serde::Serialize;

use super::judge;
use crate::run::assembly::Assembly;
use crate::view::document::FORMAT;
use crate::{App, Choices};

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

impl App {
    /// Judges both corpora under the built-in policies, with the rules that the settings add and turn off.
    pub fn gate_test(&self) -> Result<Trial, Fault> {
        let assembly = self.assemble_for_gate(Choices::default())?;
        let (own, supplies) = (&assembly.policy, assembly.supplies(&self.place).into());
        let folder = tempfile::tempdir_in(&self.folders.temp).map_err(unstaged)?;
        let stage = self.stage(folder.path(), &assembly)?;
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

    /// The corpora's stage, in `folder`.
    pub(crate) fn stage(&self, folder: &Path, assembly: &Assembly) -> Result<Fixture, Fault> {
        let environment = assembly.machine(&self.place).environment;
        Fixture::new(folder).and_then(|stage| stage.with_history(&environment)).map_err(unstaged)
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
pub(crate) fn built_in_gates(own: &Policy, stage: &Fixture) -> Result<Vec<Gate>, Fault> {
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
