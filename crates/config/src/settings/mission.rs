//! The `[missions.NAME]` tables.

use muleteer_core::{Fault, FaultKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Settings, values};

const DEFAULT: &str = "default";

/// The bounds and checks of a mission. What it leaves out is inherited.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MissionProfile {
    /// Tasks in one plan. The default is 12.
    #[serde(deserialize_with = "values::some_count")]
    pub max_tasks: Option<usize>,
    /// Repairs of one task, and tasks to mend the merged work of one plan. The default is 2.
    pub max_repairs: Option<u32>,
    /// Plans after the first. The default is 2.
    pub max_replans: Option<u32>,
    /// For the whole mission, in dollars. `--max-cost` replaces it.
    #[serde(deserialize_with = "values::dollars")]
    pub max_cost: Option<f64>,
    /// Commands that the merged work must pass, unless `--check` is given.
    #[serde(deserialize_with = "values::commands")]
    pub checks: Option<Vec<String>>,
    /// Whether a failing check may be made to pass by changing existing tests. The default is false.
    pub may_change_tests: Option<bool>,
}

impl Settings {
    /// The profile called `name`, with the default profile's values wherever it sets none.
    pub fn mission_profile(&self, name: Option<&str>) -> Result<MissionProfile, Fault> {
        let base = self.missions.get(DEFAULT).cloned().unwrap_or_default();
        let Some(name) = name.filter(|&name| name != DEFAULT) else { return Ok(base) };
        let own = self.missions.get(name).cloned().ok_or_else(|| {
            Fault::new(FaultKind::Usage, format!("no mission profile is named `{name}`"))
                .hint(format!("define it under [missions.{name}] in the settings"))
                .suggest(name, self.missions.keys().map(String::as_str))
        })?;
        Ok(MissionProfile {
            max_tasks: own.max_tasks.or(base.max_tasks),
            max_repairs: own.max_repairs.or(base.max_repairs),
            max_replans: own.max_replans.or(base.max_replans),
            max_cost: own.max_cost.or(base.max_cost),
            checks: own.checks.or(base.checks),
            may_change_tests: own.may_change_tests.or(base.may_change_tests),
        })
    }
}
