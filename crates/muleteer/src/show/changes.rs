//! Changed files: a run's summary, a diff, and what `undo` or `apply` wrote.

use std::path::PathBuf;

use muleteer_app::changes::{ChangedFile, Restoration};
use muleteer_app::view::details::{self, LineKind};
use muleteer_app::view::runs::RunReport;
use muleteer_console::changes::{restoration_warnings, run_warnings, saved_copy, verb};
use muleteer_core::text::counted;
use muleteer_core::{Change, ChangeKind, RunChanges, RunStatus};

use super::fault;
use super::paint::{Paint, escape, inline};

/// How many changed files a summary lists. Its warnings about the user's work are never cut.
const LISTED: usize = 12;

/// Which files a run changed, and how to see that, take it back or bring it in.
pub(super) fn summary(RunReport { run, status, view, .. }: &RunReport, paint: Paint) -> String {
    if run.simulated || view.steps.is_empty() || *status == RunStatus::Running {
        return String::new();
    }
    let name = &run.name;
    let Some(changes @ RunChanges { files, unapplied, .. }) = &view.changes else {
        return fault::hint(&format!("`muleteer diff {name}` shows what it changed"), paint);
    };
    let mut text = list(files, "") + &list(unapplied, " outside your checkout");
    text += &warnings(&run_warnings(changes), paint);
    let next = match (files.is_empty(), unapplied.is_empty()) {
        (true, true) => return if text.is_empty() { "no file changed\n".to_owned() } else { text },
        (false, true) => format!("take them back with `muleteer undo {name}`"),
        (true, false)
            if view.is_mission && !matches!(status, RunStatus::Ok | RunStatus::Partial) =>
        {
            return text
                + &fault::hint(&format!("see the changes with `muleteer diff {name}`"), paint);
        }
        (true, false) => format!("bring them in with `muleteer apply {name}`"),
        (false, false) => format!("then `muleteer undo {name}` or `muleteer apply {name}`"),
    };
    text + &fault::hint(&format!("see the changes with `muleteer diff {name}`, and {next}"), paint)
}

fn warnings(warnings: &[String], paint: Paint) -> String {
    warnings.iter().map(|it| format!("{} {}\n", paint.yellow("warning:"), inline(it))).collect()
}

fn list(files: &[Change], place: &str) -> String {
    if files.is_empty() {
        return String::new();
    }
    let mut text = format!("{} changed{place}:\n", counted(files.len(), "file"));
    text.extend(
        files
            .iter()
            .take(LISTED)
            .map(|it| format!("  {}\n", line(it.kind, &it.path, it.approximate))),
    );
    if files.len() > LISTED {
        text += &format!("  and {} more\n", files.len() - LISTED);
    }
    text
}

fn line(kind: ChangeKind, path: &str, approximate: bool) -> String {
    let verb = verb(kind);
    format!("{verb:8} {}{}", inline(path), if approximate { " (approximate)" } else { "" })
}

/// The files of a diff, each with its counts of lines.
pub(crate) fn stat(files: &[ChangedFile], paint: Paint) -> String {
    let counts = |added: u64, removed: u64| {
        format!("{} {}", paint.green(&format!("+{added}")), paint.red(&format!("-{removed}")))
    };
    let mut text = String::new();
    for ChangedFile { path, kind, approximate, lines, .. } in files {
        let counts =
            lines.map(|it| format!("  {}", counts(it.added, it.removed))).unwrap_or_default();
        text += &format!("{}{counts}\n", line(*kind, path, *approximate));
    }
    let lines = || files.iter().filter_map(|file| file.lines);
    let total = counts(lines().map(|it| it.added).sum(), lines().map(|it| it.removed).sum());
    format!("{text}{} changed, {total}\n", counted(files.len(), "file"))
}

/// Names the files of a patch that somebody else may have changed.
pub(crate) fn approximate(files: &[ChangedFile]) -> Option<String> {
    let paths: Vec<&str> =
        files.iter().filter(|it| it.approximate).map(|it| it.path.as_str()).collect();
    (!paths.is_empty()).then(|| {
        format!(
            "approximate, since they were only seen to change while a command ran: {}",
            paths.join(", ")
        )
    })
}

/// `patch`, coloured and escaped for a terminal.
pub(crate) fn patch(patch: &[u8], paint: Paint) -> String {
    let patch = String::from_utf8_lossy(patch);
    let painted = details::lines(&patch).map(|(kind, line)| {
        let shown = escape(line);
        match kind {
            LineKind::Hunk if line.starts_with("@@") => paint.cyan(&shown),
            LineKind::Hunk => paint.bold(&shown),
            LineKind::Added => paint.green(&shown),
            LineKind::Removed => paint.red(&shown),
            LineKind::Context => shown.into_owned(),
        }
    });
    painted.map(|line| line + "\n").collect()
}

/// The files that `undo` or `apply` changed, or that kept it from doing so.
pub(crate) fn written(Restoration { files, error, .. }: &Restoration, paint: Paint) -> String {
    if error.is_some() {
        let conflict = |path: &PathBuf| {
            format!("{} {}\n", paint.red("conflict"), inline(&path.to_string_lossy()))
        };
        return files.conflicts.iter().map(conflict).collect();
    }
    let changes = files.edits.iter().map(|edit| edit.change());
    let lines: String = changes.map(|it| line(it.kind, &it.path, it.approximate) + "\n").collect();
    match files.edits.len() {
        0 => "no file changed\n".to_owned(),
        count => format!("{lines}{} changed\n", counted(count, "file")),
    }
}

/// What `undo` or `apply` could not do, and the command that reverses what it did.
pub(crate) fn follow_up(restoration: &Restoration, reversal: &str, paint: Paint) -> String {
    let Restoration { files, error, copies, .. } = restoration;
    let copies =
        copies.iter().map(|it| format!("{} {}\n", paint.yellow("note:"), inline(&saved_copy(it))));
    let mut text: String = copies.collect();
    if let Some(error) = error {
        return text + &fault::render("error", error, paint);
    }
    text += &warnings(&restoration_warnings(restoration), paint);
    if !files.edits.is_empty() {
        text += &fault::hint(&format!("`{reversal}` reverses this"), paint);
    }
    text
}
