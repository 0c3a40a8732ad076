//! The `[worktree]` table.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values;

/// How a worktree gets its dependencies.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// A command to run in the sandbox, at the root of each new worktree, and again when a manifest or a
    /// lock file changes there. It takes the place of copying the project's dependencies.
    #[serde(deserialize_with = "values::command")]
    pub setup: Option<String>,
}
