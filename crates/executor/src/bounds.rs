//! What a contract takes away from its step: files that it may touch, and tools.

use std::path::PathBuf;
use std::sync::Arc;

use muleteer_contract::{Bases, Contract, Strictness};
use muleteer_core::{Conventions, StepSpec};
use muleteer_gate::{Bounds, Gate};
use muleteer_tools::canonical_name;

/// The folders in the home folder that a read scope from markers includes.
const IMPLICIT_READS: [&str; 5] = [".cache", ".config", ".npm", ".nvm", ".pi"];

/// Narrows `gate` to what `contract` lets its step, and that step's children, touch. It blocks.
pub(crate) fn narrow_gate(
    gate: Gate,
    contract: &Contract,
    bases: &Bases,
    conventions: &Conventions,
) -> Gate {
    let is_strict = contract.strictness == Strictness::Strict;
    let mut readable =
        contract.readable(bases).filter(|_| is_strict || conventions.read_scope_binds);
    if let (Some(readable), false) = (&mut readable, is_strict) {
        let home = gate.scope().home.iter();
        readable.extend(home.flat_map(|home| IMPLICIT_READS.map(|name| home.join(name))));
        readable.extend([&bases.cwd, &bases.root].map(|folder| folder.join("node_modules")));
    }
    gate.within(Bounds {
        owned: contract.owned(bases),
        files: contract.owned_files(bases),
        binds_commands: is_strict,
        readable,
    })
}

/// The real paths of the files that `contract` requires or owns, which snapshots must cover. It blocks.
pub(crate) fn declared_paths(contract: &Contract, bases: &Bases) -> Vec<PathBuf> {
    let paths = contract.artifacts.iter().map(|path| bases.locate(path));
    (paths.chain(contract.owned_files(bases)))
        .filter_map(|path| muleteer_os::resolve(&path).ok())
        .filter(|path| *path != bases.root)
        .collect()
}

/// Narrows the tools of the step's agent to those that `contract` allows.
pub(crate) fn narrow_tools(spec: &Arc<StepSpec>, contract: Option<&Contract>) -> Arc<StepSpec> {
    let Some(Contract { tools, excluded_tools, .. }) = contract else { return spec.clone() };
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
