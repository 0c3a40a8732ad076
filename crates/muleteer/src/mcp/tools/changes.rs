//! The tools that show, take back and bring in what a run changed.

use muleteer_app::changes;
use muleteer_app::changes::Restoration;
use muleteer_console::changes::restoration_warnings;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Refusal, Tool};
use crate::mcp::answer::{self, ENTRIES, MESSAGE, PAGE, clip};

/// Entries of a list of files.
const FILES: usize = 100;

/// Show what a run or one step changed: its files, and a patch that `git apply` takes.
/// An `approximate` file was only seen to change around a command, so the user or another step may have changed it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// The run's name. Without it, this project's latest.
    run: Option<String>,
    /// A step's id.
    step: Option<String>,
    /// Give each file's counts of lines, and no patch.
    #[serde(default)]
    stat: bool,
    /// To read on in a long patch: the `next_offset` that came with its last part.
    #[serde(default)]
    offset: usize,
}

/// Take back what a run or one step changed in the user's files, and keep what others changed since.
/// Only if the user wants it. On a conflict nothing changes, and `conflicts` names the files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Undo {
    /// The run's name, or `last`.
    run: String,
    /// A step's id. `resume` runs an undone step again.
    step: Option<String>,
    /// Make the changes that were undone again.
    #[serde(default)]
    redo: bool,
}

/// Bring the work of a mission, a `worktree` run or a step's worktree into the user's files, with no commit.
/// Only if the user wants it. On a conflict nothing changes, and `conflicts` names the files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Apply {
    /// The run's name, or `last`.
    run: String,
    /// A step's id.
    step: Option<String>,
}

impl Tool for Diff {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        let diff =
            call.block_on(changes::diff(&call.app, self.run.as_deref(), self.step.as_deref()))?;
        let mut answer = json!(call.block_on(diff.document())?);
        shorten(&mut answer, "files");
        let patch = answer["patch"].take();
        if self.stat {
            let listed = answer["files"].as_array_mut().into_iter().flatten();
            for (listed, file) in listed.zip(&diff.files) {
                if let Some(lines) = file.lines {
                    listed["lines"] = json!({ "added": lines.added, "removed": lines.removed });
                }
            }
        } else {
            answer::page(&mut answer, "patch", &patch, self.offset, PAGE);
        }
        if answer.get("next_offset").is_some() {
            answer["next"] =
                "the patch is cut: call this again with `next_offset` as `offset`".into();
        }
        add_notices(&mut answer, &diff.notices);
        Ok(answer::without_nulls(answer))
    }
}

impl Tool for Undo {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        let undone =
            call.block_on(changes::undo(&call.app, &self.run, self.step.as_deref(), self.redo))?;
        written(&undone, if self.redo { "`undo`" } else { "`undo` with `redo`" })
    }
}

impl Tool for Apply {
    fn call(self, call: &Call) -> Result<Value, Refusal> {
        written(
            &call.block_on(changes::apply(&call.app, &self.run, self.step.as_deref()))?,
            "`undo`",
        )
    }
}

/// The document of `undo` or `apply`. `reversal` is the call that reverses what was done.
fn written(restoration: &Restoration, reversal: &str) -> Result<Value, Refusal> {
    let mut answer = json!(restoration.document());
    for list in ["files", "conflicts", "left_out", "redacted", "copies"] {
        shorten(&mut answer, list);
    }
    add_notices(
        &mut answer,
        &[restoration_warnings(restoration), restoration.notices.clone()].concat(),
    );
    if !restoration.files.edits.is_empty() {
        answer["next"] = format!("{reversal} reverses this").into();
    }
    let answer = answer::without_nulls(answer);
    if restoration.error.is_some() { Err(Refusal(answer)) } else { Ok(answer) }
}

/// Cuts the list called `name`, which stays even if it is empty.
fn shorten(answer: &mut Value, name: &str) {
    let entries = answer[name].as_array_mut().map(std::mem::take).unwrap_or_default();
    answer::list(answer, name, entries.into_iter(), FILES);
}

fn add_notices(answer: &mut Value, notices: &[String]) {
    answer::list(answer, "notices", notices.iter().map(|it| clip(it, MESSAGE).into()), ENTRIES);
}
