//! Holds an attempt to its contract on disk: before the model, after it, and in what it may touch.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_contract::{Attempt, Bases, Contract, Strictness};
use muleteer_core::{
    AttemptEvent, Baseline, Change, Claimed, Fault, FaultKind, Inspection, StepSpec,
};
use muleteer_gate::{Bounds, Gate};
use muleteer_tools::canonical_name;
use serde_json::Value;

use crate::site::CheckContext;

/// What a step with a read scope from markers may read besides, in the home folder.
const IMPLICIT_READS: [&str; 5] = [".cache", ".config", ".npm", ".nvm", ".pi"];

pub(crate) struct Examiner<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) contract: &'a Contract,
    pub(crate) site: CheckContext,
}

/// What `contract` lets its step touch, and that step's children.
pub(crate) fn bounds(contract: &Contract, bases: &Bases, attempt: &Attempt, gate: &Gate) -> Bounds {
    let is_strict = contract.strictness == Strictness::Strict;
    let mut readable =
        contract.readable(bases).filter(|_| is_strict || attempt.conventions.read_scope_binds);
    if let (Some(readable), false) = (&mut readable, is_strict) {
        let home =
            gate.scope().home.iter().flat_map(|home| IMPLICIT_READS.map(|name| home.join(name)));
        readable.extend(
            home.chain([&bases.cwd, &bases.root].map(|folder| folder.join("node_modules"))),
        );
    }
    Bounds {
        owned: contract.owned(bases),
        files: contract.owned_files(bases),
        binds_commands: is_strict,
        readable,
    }
}

/// Where the files are that `contract` requires, or may come to be.
pub(crate) fn declared(contract: &Contract, bases: &Bases) -> Vec<PathBuf> {
    let paths = contract.artifacts.iter().map(|path| bases.locate(path));
    let paths = paths.chain(contract.owned_files(bases));
    paths
        .filter_map(|path| muleteer_os::resolve(&path).ok())
        .filter(|it| *it != bases.root)
        .collect()
}

/// `spec`, with its agent's tools narrowed to those of its `contract`.
pub(crate) fn narrowed(spec: &Arc<StepSpec>, contract: &Contract) -> Arc<StepSpec> {
    let Contract { tools, excluded_tools, .. } = contract;
    if tools.is_none() && excluded_tools.is_empty() {
        return spec.clone();
    }
    let mut agent = spec.agent.as_deref().cloned().unwrap_or_default();
    match (&mut agent.tools, tools) {
        (Some(own), Some(listed)) => {
            own.retain(|own| listed.iter().any(|name| canonical_name(name) == canonical_name(own)))
        }
        (own @ None, listed) => own.clone_from(listed),
        (Some(_), None) => {}
    }
    agent.disallowed_tools.extend(excluded_tools.iter().cloned());
    Arc::new(StepSpec { agent: Some(Arc::new(agent)), ..StepSpec::clone(spec) })
}

impl Examiner<'_> {
    /// What to add to the system prompt. Markers are in the prompt, and a schema says how to report.
    pub(crate) fn briefing(&self) -> Option<String> {
        let is_told =
            self.contract.strictness == Strictness::Loose && self.attempt.spec.schema.is_some();
        (!is_told).then(|| format!("\n\n{}", self.contract.briefing()))
    }

    /// Does the work that comes before the model, unless an `earlier` attempt has.
    pub(crate) async fn prepare(&self, earlier: Option<&Baseline>) -> Result<Baseline, Fault> {
        if let Some(baseline) = earlier {
            return Ok(baseline.clone());
        }
        self.warn(self.contract.before_model(&self.site).await?).await;
        let baseline = self.contract.baseline(&self.site.bases);
        self.site.host.emit(AttemptEvent::Baseline(baseline.clone())).await;
        Ok(baseline)
    }

    /// How a step that needs no model ends. Absent for any other.
    pub(crate) async fn preflight(&self) -> Option<Result<Value, Fault>> {
        let found = self.contract.preflight(&self.site)?;
        let result = match found.misses.as_slice() {
            [] => Ok(Contract::preflight_answer(&found.files)),
            misses => Err(missing_input(&misses.join("; "))),
        };
        self.site.host.emit(AttemptEvent::Inspected(Box::new(found))).await;
        Some(result)
    }

    /// Inspects the work, once the agent has given `answer`.
    ///
    /// # Errors
    /// The agent has given up, or the work after the model cannot be done.
    pub(crate) async fn examine(
        &self,
        answer: &Value,
        baseline: &Baseline,
    ) -> Result<Inspection, Fault> {
        let skipped = self.contract.after_model(&self.site).await?;
        let mut found = self.contract.inspect(&self.site, answer, baseline).await;
        found.warnings.extend(skipped);
        self.warn(found.warnings.clone()).await;
        let result = given_up(&found).map_or_else(|| Ok(found.clone()), Err);
        self.site.host.emit(AttemptEvent::Inspected(Box::new(found))).await;
        result
    }

    /// Reports what commands changed outside the owned paths, which markers do not prevent.
    pub(crate) async fn report_trespass(&self, changes: &[Change]) {
        let Some(owned) = self
            .contract
            .owned(&self.site.bases)
            .filter(|_| self.contract.strictness == Strictness::Loose)
        else {
            return;
        };
        let owned: Vec<PathBuf> =
            owned.iter().filter_map(|path| muleteer_os::resolve(path).ok()).collect();
        let is_foreign =
            |path: &Path| !owned.iter().any(|own| path.starts_with(own)) && !self.site.wrote(path);
        let inside = changes.iter().filter(|change| Path::new(&change.path).is_relative());
        let foreign: Vec<&Change> =
            inside.filter(|change| is_foreign(&self.site.bases.root.join(&change.path))).collect();
        if !foreign.is_empty() {
            let verb = if foreign.iter().all(|change| change.approximate) {
                "may have changed"
            } else {
                "changed"
            };
            let paths: Vec<String> =
                foreign.iter().take(10).map(|change| change.path.clone()).collect();
            self.warn([format!(
                "its commands {verb} files that it does not own: {}",
                paths.join(", ")
            )])
            .await;
            self.site.host.emit(AttemptEvent::Trespassed(paths)).await;
        }
    }

    async fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.site
                .host
                .emit(AttemptEvent::Notice(format!("step {}: {warning}", self.attempt.step)))
                .await;
        }
    }
}

/// The fault of an agent that says it is blocked. No stronger model can supply what it lacks.
fn given_up(found: &Inspection) -> Option<Fault> {
    let claim = found.claim.as_ref().filter(|claim| claim.status == Claimed::Blocked)?;
    let reasons = [&claim.summary]
        .into_iter()
        .chain(&claim.issues)
        .chain(&found.misses)
        .filter(|reason| !reason.is_empty());
    let account = reasons.fold("the agent reports that it is blocked".to_owned(), |all, reason| {
        format!("{all}; {reason}")
    });
    let lacks_input =
        ["upstream", "missing input"].iter().any(|words| account.to_lowercase().contains(words));
    Some(if lacks_input {
        missing_input(&account)
    } else {
        Fault::new(FaultKind::Contract, account)
    })
}

fn missing_input(message: &str) -> Fault {
    Fault::new(FaultKind::MissingInput, message)
        .hint("supply the input, or rerun the step that should have left it with `--from`")
}
