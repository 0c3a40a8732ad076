//! `diff`.

use muleteer_core::{ChangeKind, Edit, Fault, Record, StepId};
use muleteer_journal::Cursor;
use muleteer_workspace::snapshots::{Diff, LineCounts, Snapshots, Standing};
use serde::Serialize;

use super::{names, read_edits};
use crate::App;
use crate::view::document::FORMAT;
use crate::view::runs;

/// What a run, or one of its steps, changed.
pub struct RunDiff {
    /// The run's name.
    pub run: String,
    /// In the order of their paths.
    pub files: Vec<ChangedFile>,
    /// For `git apply`, at the project's root. It is UTF-8 only if the files are.
    pub patch: Vec<u8>,
    /// What the patch does not show.
    pub notices: Vec<String>,
    edits: Vec<Edit>,
    snapshots: Snapshots,
}

/// One file of a diff.
#[derive(Clone, Debug, Serialize)]
pub struct ChangedFile {
    /// From the project's root.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// The steps that changed it, or may have.
    pub steps: Vec<StepId>,
    /// It was only seen around a command, so the user or another step may have changed it.
    pub approximate: bool,
    /// Absent if it is binary, or not in the patch.
    #[serde(skip)]
    pub lines: Option<LineCounts>,
}

/// The document of `diff`.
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
    // Asked first: a run that nobody holds has written all that it ever will.
    let is_held = journal.is_held(&run);
    let mut all =
        read_edits(app, &run, |visit| journal.read(&run, Cursor::default(), visit).map(drop))?;
    if !is_held {
        for event in all.recover().await? {
            all.apply(&Record { at: jiff::Timestamp::now(), event });
        }
    }

    let (step, shown) = (all.step(step)?, [Standing::Made, Standing::Undone]);
    let entries = all.history.entries().iter().filter(|it| it.is_of(step.as_ref()));
    let direct = entries.clone().filter(|it| all.is_in_project(it) && !it.is_applied);
    let direct = direct.filter(|it| shown.contains(&it.standing)).map(|it| &it.edit);
    let work = all.in_worktrees(step.as_ref(), &shown).await?;
    let (edits, clashes) =
        all.combined(all.snapshots.store.net(direct).into_iter().chain(work.edits));
    let Diff { patch, is_redacted, lines } = all.snapshots.diff(&edits).await?;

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
    if entries.clone().any(|entry| entry.standing == Standing::Undone) {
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
    Ok(RunDiff { run: run.name, files, patch, notices, edits, snapshots: all.snapshots })
}

impl RunDiff {
    /// What `--json` prints.
    pub async fn document(&self) -> Result<DiffDocument<'_>, Fault> {
        let patch = match str::from_utf8(&self.patch) {
            Ok(patch) => patch.to_owned(),
            Err(_) => self.snapshots.text_patch(&self.edits).await?,
        };
        Ok(DiffDocument { format: FORMAT, run: &self.run, files: &self.files, patch })
    }
}
