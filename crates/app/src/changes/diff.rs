//! What a run or a step changed, as a patch.

use muleteer_core::{ChangeKind, Edit, Fault, Record, StepId};
use muleteer_journal::Cursor;
use muleteer_workspace::snapshots::{Diff, EditState, LineCounts, Snapshots};
use serde::Serialize;

use super::{names, read_edits};
use crate::App;
use crate::view::document::FORMAT;
use crate::view::runs;

/// What a run, or one of its steps, changed.
pub struct RunDiff {
    pub run: String,
    /// Sorted by path.
    pub files: Vec<ChangedFile>,
    /// For `git apply`, at the project's root. It is UTF-8 only if the files are.
    pub patch: Vec<u8>,
    /// What the patch does not show.
    pub notices: Vec<String>,
    edits: Vec<Edit>,
    snapshots: Snapshots,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangedFile {
    /// Relative to the project's root.
    pub path: String,
    pub kind: ChangeKind,
    /// The steps that changed the file, or may have.
    pub steps: Vec<StepId>,
    /// The change was only seen around a command, so the user or another step may have made it.
    pub approximate: bool,
    /// Absent if the file is binary, or not in the patch.
    #[serde(skip)]
    pub lines: Option<LineCounts>,
}

/// What `diff --json` prints.
#[derive(Debug, Serialize)]
pub struct DiffDocument<'a> {
    format: u32,
    run: &'a str,
    files: &'a [ChangedFile],
    patch: String,
}

/// What the run called `name`, or else the project's latest, has changed so far.
pub async fn diff(app: &App, name: Option<&str>, step: Option<&str>) -> Result<RunDiff, Fault> {
    let (journal, run) = name.map_or_else(|| runs::latest(app), |name| runs::find(app, name))?;
    // Checked before reading: a run that nobody holds will write no more events.
    let is_held = journal.is_held(&run);
    let mut run_edits =
        read_edits(app, &run, |visit| journal.read(&run, Cursor::default(), visit).map(drop))?;
    if !is_held {
        for event in run_edits.recover().await? {
            run_edits.apply(&Record { at: jiff::Timestamp::now(), event });
        }
    }

    let (step, shown) = (run_edits.step(step)?, [EditState::Made, EditState::Undone]);
    let entries = run_edits.history.entries().iter().filter(|it| it.is_of(step.as_ref()));
    let direct = entries.clone().filter(|it| run_edits.is_in_project(it) && !it.is_applied);
    let direct = direct.filter(|it| shown.contains(&it.state)).map(|it| &it.edit);
    let work = run_edits.in_worktrees(step.as_ref(), &shown).await?;
    let (edits, clashes) =
        run_edits.combined(run_edits.snapshots.store.net(direct).into_iter().chain(work.edits));
    let Diff { patch, is_redacted, lines } = run_edits.snapshots.diff(&edits).await?;

    let omitted: Vec<_> =
        edits.iter().map(|it| it.path.clone()).filter(|it| !lines.contains_key(it)).collect();
    let lists = [
        ("not in the patch, for being secret, too large or outside the project", omitted),
        (
            "changed in several trees, of which the patch shows the first",
            [work.conflicts, clashes].concat(),
        ),
    ];
    let lists = lists.into_iter().filter(|(_, paths)| !paths.is_empty());
    let mut notices: Vec<_> =
        lists.map(|(why, paths)| format!("{why}: {}", names(&paths).join(", "))).collect();
    if is_redacted {
        notices.push(
            "it says [redacted] in place of a key, so `git apply` cannot make those lines"
                .to_owned(),
        );
    }
    if entries.clone().any(|entry| entry.state == EditState::Undone) {
        notices.push("it shows changes that have been undone".to_owned());
    }
    let file = |edit: &Edit| ChangedFile {
        path: edit.change().path,
        kind: edit.change().kind,
        steps: edit.steps.clone(),
        approximate: edit.approximate,
        lines: lines.get(&edit.path).copied().flatten(),
    };
    let files = edits.iter().map(file).collect();
    Ok(RunDiff { run: run.name, files, patch, notices, edits, snapshots: run_edits.snapshots })
}

impl RunDiff {
    pub async fn document(&self) -> Result<DiffDocument<'_>, Fault> {
        let patch = match str::from_utf8(&self.patch) {
            Ok(patch) => patch.to_owned(),
            Err(_) => self.snapshots.text_patch(&self.edits).await?,
        };
        Ok(DiffDocument { format: FORMAT, run: &self.run, files: &self.files, patch })
    }
}
