//! The `[policies.NAME]` tables, and the keys at the top that apply to every policy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muleteer_core::Grant;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Settings, values};

/// What the settings say of one policy, or of all.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyEntry {
    /// The built-in policy that it starts from. The default is `workspace`.
    pub extends: Option<String>,
    /// The only commands that may run. Each is how a command starts.
    pub commands: Option<Vec<String>>,
    /// What widens it, as with `--allow`. Paths start at the project's root.
    #[schemars(with = "Vec<String>")]
    pub grants: Vec<Grant>,
    /// Whether commands may use the network.
    pub network: Option<bool>,
    /// All that may be read, besides system and temporary folders.
    pub read: Option<Vec<PathBuf>>,
    /// Files of YARA rules, from the folder of the settings file.
    pub rules: Vec<PathBuf>,
    /// The names of rules to turn off.
    pub disable_rules: Vec<String>,
    /// How many tools a step may call.
    #[serde(deserialize_with = "values::some_count")]
    #[schemars(range(min = 1))]
    pub max_tool_calls: Option<usize>,
    /// `bubblewrap`, `landlock` or `none`. The default is the best that the machine gives.
    pub sandbox: Option<String>,
    /// Refuses to start with less of a sandbox than was asked for.
    pub require_sandbox: Option<bool>,
}

pub(super) type Policies = BTreeMap<String, PolicyEntry>;

impl Settings {
    /// The top-level settings that apply to every policy.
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
}
