//! The `[policies.NAME]` tables, and the keys at the top that apply to every policy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muleteer_core::Grant;
use serde::Deserialize;

use super::{Settings, values};

/// What the settings say of one policy, or of all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyEntry {
    /// The built-in policy that it starts from.
    pub extends: Option<String>,
    /// The only commands that may run.
    pub commands: Option<Vec<String>>,
    /// What widens it.
    pub grants: Vec<Grant>,
    /// Whether commands may use the network.
    pub network: Option<bool>,
    /// All that may be read.
    pub read: Option<Vec<PathBuf>>,
    /// Files of YARA rules, from the folder of the settings file.
    pub rules: Vec<PathBuf>,
    /// The rules that are turned off.
    pub disable_rules: Vec<String>,
    /// How many tools a step may call.
    #[serde(deserialize_with = "values::some_count")]
    pub max_tool_calls: Option<usize>,
    /// The level of sandbox to ask for.
    pub sandbox: Option<String>,
    /// Refuse to run with less than that.
    pub require_sandbox: Option<bool>,
}

pub(super) type Policies = BTreeMap<String, PolicyEntry>;

impl Settings {
    /// What applies to every policy.
    pub fn every_policy(&self) -> PolicyEntry {
        PolicyEntry {
            grants: self.grants.clone(),
            network: self.network,
            rules: self.rules.clone(),
            disable_rules: self.disable_rules.clone(),
            max_tool_calls: self.limits.max_tool_calls,
            sandbox: self.sandbox.clone(),
            require_sandbox: self.require_sandbox,
            ..PolicyEntry::default()
        }
    }

    /// The file that sets the value at `path`.
    pub fn file_of(&self, path: &[&str]) -> Option<PathBuf> {
        self.files.iter().rev().find_map(|file| Some(file.locate(path)?.file))
    }
}
