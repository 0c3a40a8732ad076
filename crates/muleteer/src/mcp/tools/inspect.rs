//! The tools that look at the project and its runs.

use std::path::Path;

use muleteer_app::run::workflows;
use muleteer_app::view::document::FORMAT;
use muleteer_app::{admin, view};
use muleteer_core::{Fault, FaultKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Refusal, Timeout, Tool};
use crate::mcp::answer::{self, ENTRIES, LINE, clip};

/// Name this project's workflows, the groups of models, and the latest runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {}

/// Wait until a run ends, loses a step or stalls. If the status is still `running`, call this again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// The run's name, or `last`.
    run: String,
    /// Seconds to wait: 50 by default, and 600 at most.
    timeout: Option<Timeout>,
    /// Also return when a step lands, with its answer and changed files. Each call gives the next one.
    #[serde(default)]
    next_step: bool,
}

/// Show a run as it stands, or one step's answer, changed files and attempts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Status {
    /// The run's name, or `last`. Without it, the latest runs are listed.
    run: Option<String>,
    /// A step's id.
    step: Option<String>,
    /// To read on in a long result or answer: the `next_offset` that came with its last part.
    #[serde(default)]
    offset: usize,
}

impl Tool for List {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        let mut answer = json!({ "format": FORMAT, "workflows": [], "groups": [] });
        let workflows = workflows::list(&call.app).into_iter().map(|(name, found)| {
            answer::without_nulls(match found {
                Ok(meta) => json!({
                    "name": clip(&name, LINE), "description": clip(&meta.description, LINE),
                    "when_to_use": meta.when_to_use.map(|when| clip(&when, 2 * LINE)),
                }),
                Err(fault) => json!({ "name": name, "error": clip(&fault.message, LINE) }),
            })
        });
        answer::list(&mut answer, "workflows", workflows, 2 * ENTRIES);
        // Names alone, so that the choice of a group stays the user's.
        let groups =
            admin::groups::list(&call.app, None)?.into_iter().filter(|group| !group.replaced);
        let groups: Vec<_> =
            groups.map(|it| json!({ "name": it.name, "status": it.status })).collect();
        answer::list(&mut answer, "groups", groups.into_iter(), 5 * ENTRIES);
        add_runs(answer, call)
    }
}

impl Tool for Wait {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        call.wait(&view::runs::resolve_name(&call.app, self.run)?, self.timeout, self.next_step)
    }
}

impl Tool for Status {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        let run = self.run.map(|run| view::runs::resolve_name(&call.app, run)).transpose()?;
        Ok(match (run, self.step) {
            (Some(run), Some(step)) => answer::one_step(&call.app, &run, &step, self.offset)?,
            (Some(run), None) => answer::run(&view::runs::report(&call.app, &run)?, self.offset),
            (None, None) => add_runs(json!({ "format": FORMAT }), call)?,
            (None, Some(_)) => {
                let fault = Fault::new(FaultKind::Usage, "bad arguments: `step` needs `run`");
                return Err(fault.hint("`status` with no arguments lists the runs").into());
            }
        })
    }
}

fn add_runs(mut answer: Value, call: &Call) -> Result<Value, Refusal> {
    let mut runs = view::runs::list(&call.app)?;
    runs.retain(|run| Path::new(&run.project) == call.app.place().root);
    let lines = runs.iter().map(|run| {
        json!({
            "run": run.run, "status": run.status, "program": clip(&run.program, LINE),
            "started_at": format!("{:.0}", run.started_at),
        })
    });
    answer["runs"] = json!([]);
    answer::list(&mut answer, "runs", lines, ENTRIES / 2);
    Ok(answer)
}
