//! Changes to the rollouts of one settings file.

use muleteer_core::Fault;
use toml_edit::{Item, Value};

use super::document::{overwrite, uneditable};
use super::{Editor, Scope, SettingsDocument};

const ROLLOUTS: &str = "rollouts";

impl Editor<'_> {
    /// The scope whose rollouts are in force. A project's list replaces the global one whole.
    pub fn rollout_scope(&self) -> Result<Scope, Fault> {
        let Ok(path) = self.path(Scope::Project) else { return Ok(Scope::Global) };
        let has_rollouts = SettingsDocument::read(&path)?.document.contains_key(ROLLOUTS);
        Ok(if has_rollouts { Scope::Project } else { Scope::Global })
    }
}

impl SettingsDocument {
    /// Gives the rollout at `index` this share of the runs.
    pub fn set_percent(&mut self, index: usize, percent: u8) -> Result<(), Fault> {
        let rollout = self.document.get_mut(ROLLOUTS).and_then(|all| all.get_mut(index));
        let old =
            rollout.and_then(|rollout| rollout.get_mut("percent")).and_then(Item::as_value_mut);
        overwrite(old.ok_or_else(uneditable)?, Value::from(i64::from(percent)));
        Ok(())
    }
}
