//! The filter that keeps a project's secrets out of snapshots, commits and fleets.

use std::path::{Path, PathBuf};

use muleteer_core::Fault;
use muleteer_gate::Gate;
use muleteer_workspace::{PathRules, SecretFilter};

use super::Assembly;
use crate::pi_runner::status;

struct GateRules {
    gate: Gate,
    /// The file that `--status` names.
    status_file: Option<PathBuf>,
}

impl Assembly {
    pub(crate) fn secret_filter(&self) -> Result<SecretFilter, Fault> {
        let place = &self.app.place;
        let gate = Gate::under(self.policy.clone(), self.machine(place).scope(place))?;
        let rules = GateRules { gate, status_file: self.choices.operation.status.clone() };
        Ok(SecretFilter::new(&place.root, self.secrets(), rules))
    }
}

impl GateRules {
    fn absolute(&self, path: &Path) -> PathBuf {
        self.gate.scope().root.join(path)
    }
}

impl PathRules for GateRules {
    fn has_secret_name(&self, path: &Path) -> bool {
        muleteer_gate::is_named_as_secret(path)
    }

    fn is_denied(&self, path: &Path) -> bool {
        self.gate.keeps_secret(&self.absolute(path))
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.gate.hides(&self.absolute(path))
    }

    fn is_status_file(&self, path: &Path) -> bool {
        status::is_own(path) || self.status_file.as_ref() == Some(&self.absolute(path))
    }
}
