//! Adapts each step to a simulated agent, and tells that agent what to do.
//!
//! A simulated agent can leave a file, but cannot pass a real check. So a contract is cut down to its
//! required files, which also keeps a drill from running any of the project's commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use muleteer_app::run::StepTransform;
use muleteer_contract::{Contract, Strictness};
use muleteer_core::{Key, Place, Policy, StepSpec, text};
use muleteer_routing::{Candidate, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::prompt_files::files_asked_for;

const MARK: &str = "MULETEER-DRILL: ";

/// What the simulator and the advice must know of a step. It travels as a line of the prompt.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Annotation {
    pub(super) step: Key,
    /// A hash of the step's routes.
    pub(super) routes: Key,
    /// The provider of all those routes, if they have only one.
    pub(super) sole_provider: Option<String>,
    /// The middleware that named the step's model or group.
    pub(super) model_chosen_by: String,
    /// The files that the agent writes, inside the copy.
    pub(super) files: Vec<String>,
    /// The agent first claims to have written them, and writes nothing.
    pub(super) lies: bool,
}

/// Gives each step its annotation.
pub(super) struct Annotator {
    pub(super) project: Place,
    pub(super) copy: Place,
    pub(super) agents_lie: bool,
}

impl Annotation {
    /// The last annotation in `prompt`, which may quote others.
    pub(super) fn find(prompt: &str) -> Option<Self> {
        prompt.lines().rev().find_map(|line| serde_json::from_str(line.strip_prefix(MARK)?).ok())
    }
}

impl StepTransform for Annotator {
    fn apply(&self, step: &mut StepSpec, router: &Router, policy: &Policy) {
        // An invalid step is left for the engine to refuse.
        if !step.prompt.trim().is_empty()
            && let Ok(contract) = Contract::of(step)
        {
            self.annotate(step, contract.as_ref(), router, policy);
        }
    }
}

impl Annotator {
    fn annotate(
        &self,
        spec: &mut StepSpec,
        contract: Option<&Contract>,
        router: &Router,
        policy: &Policy,
    ) {
        let required = contract.iter().flat_map(|contract| &contract.artifacts);
        let required: Vec<_> = required.filter_map(|path| self.in_copy(path)).collect();
        let is_unchecked = !contract.is_some_and(Contract::is_binding) && may_write(spec, policy);
        let files: Vec<_> = if self.agents_lie && is_unchecked {
            files_asked_for(&spec.prompt).filter_map(|path| self.in_copy(path)).collect()
        } else {
            required.iter().map(|path| self.file_for(path)).collect()
        };
        // A lie is not told where only a check, which the drill does not run, could find it out.
        let is_fair =
            contract.is_none_or(|it| it.strictness == Strictness::Strict || !it.judges_content());
        let decision = router.decide(spec).ok();
        let candidates = || decision.iter().flat_map(|decision| &decision.candidates);
        let routes: Vec<_> = candidates().map(|candidate| &candidate.route).collect();
        let usable = candidates().filter(|candidate| candidate.unusable.is_none());
        let providers: BTreeSet<_> = usable.map(Candidate::provider).collect();
        let annotation = Annotation {
            step: Key::of(spec.prompt.as_str().into()),
            routes: Key::of(json!(routes)),
            sole_provider: providers.first().filter(|_| providers.len() == 1).map(|&it| it.into()),
            model_chosen_by: decision.as_ref().map_or("", |it| it.decided_by.model).to_owned(),
            lies: self.agents_lie && is_fair && !files.is_empty(),
            files,
        };

        // An agent that writes with `bash` or `edit` is played by one that has `write`.
        if let Some(agent) = spec.agent.as_mut().filter(|_| !annotation.files.is_empty())
            && let Some(tools) = &mut std::sync::Arc::make_mut(agent).tools
        {
            tools.push("write".to_owned());
        }
        spec.prompt =
            format!("{}\n{MARK}{}", text::defuse_markers(&spec.prompt), json!(annotation));
        if let Some(contract) = contract {
            narrow_contract(spec, contract, &required);
        }
    }

    /// `path` as a step in the copy should name it. One that leads out of the copy is never written.
    fn in_copy(&self, path: &str) -> Option<String> {
        let Place { root, cwd } = &self.project;
        let moved = match (Path::new(path).strip_prefix(cwd), Path::new(path).strip_prefix(root)) {
            (Ok(inside), _) => inside.to_owned(),
            (_, Ok(inside)) => self.copy.root.join(inside),
            _ => PathBuf::from(path),
        };
        let real = muleteer_os::resolve(&self.copy.cwd.join(&moved)).ok()?;
        real.starts_with(&self.copy.root).then(|| moved.to_string_lossy().into_owned())
    }

    /// A required folder is met by a file in it.
    fn file_for(&self, required: &str) -> String {
        let path = self.copy.cwd.join(required);
        let is_file = path.is_file() || (path.extension().is_some() && !path.is_dir());
        if is_file && !required.ends_with('/') {
            return required.to_owned();
        }
        Path::new(required).join("drill.txt").to_string_lossy().into_owned()
    }
}

fn may_write(spec: &StepSpec, policy: &Policy) -> bool {
    let own = spec.policy.as_ref().and_then(|name| policy.find(name).ok());
    !policy.read_only
        && !own.is_some_and(|own| own.read_only)
        && !spec.agents().any(|agent| agent.read_only)
}

/// Gives `spec` a contract of `files` alone, which is as binding and as strict as `contract`.
fn narrow_contract(spec: &mut StepSpec, contract: &Contract, files: &[String]) {
    spec.contract = None;
    if contract.preflight.is_some() {
        // The step's inputs may be the work of commands, so they are taken to be there.
        spec.prompt += "\nDRIVER-PREFLIGHT:";
    } else if contract.strictness == Strictness::Loose && !files.is_empty() {
        spec.prompt += &format!("\nDRIVER-ARTIFACTS: {}", files.join(" "));
    } else {
        let sure_to_pass = contract.is_binding().then(|| json!({"kind": "exists", "path": "."}));
        spec.contract = Some(json!({"artifacts": files, "checks": Vec::from_iter(sure_to_pass)}));
    }
    if contract.no_escalate {
        spec.prompt += "\nDRIVER-NO-ESCALATE";
    }
}
