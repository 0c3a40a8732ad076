//! Changed files: their list, and the diff of a run or a step.

use muleteer_app::changes::{ChangedFile, RunDiff};
use muleteer_app::view::details;
use muleteer_app::view::details::{FileDiff, LineKind};
use muleteer_app::view::runs::RunReport;
use muleteer_core::text::counted;
use muleteer_core::{Change, ChangeKind, Patch, RunStatus};
use ratatui::style::{Style, Stylize as _};
use ratatui::text::Span;

use super::marks;
use crate::changes::{APPROXIMATE, verb};
use crate::ui::page::{Column, Page, Paragraph, row};

/// Limits that keep a generated file from making drawing or searching slow.
const MOST_LINES: usize = 100_000;
const LONGEST_LINE: usize = 4_000;

/// The files in which the run's changes still stand.
pub(super) fn files(RunReport { run, status, view, .. }: &RunReport) -> Page {
    let Some(changes) = view.changes.clone() else {
        return Page::prose([]).empty(match status {
            _ if run.simulated => "A simulated run changes no file of the project.",
            RunStatus::Running => "They are listed when the run ends. Diff has them so far.",
            _ => "The run did not list them. Diff has what is known.",
        });
    };
    let places = [(&changes.files, "checkout"), (&changes.unapplied, "not applied")];
    let files =
        places.iter().flat_map(|(files, place)| files.iter().map(|it| (it.clone(), *place)));
    let columns =
        [Column::text("FILE"), Column::word("CHANGE"), Column::word("WHERE"), Column::text("NOTE")];
    let page = Page::table(columns, files.collect(), move |(change, place)| {
        let Change { path, kind, approximate } = change;
        let loss =
            [(&changes.overwritten, "held your work"), (&changes.unrecoverable, "no snapshot")]
                .into_iter()
                .filter(|(paths, _)| paths.contains(path));
        let notes = approximate.then_some("approximate").into_iter().chain(loss.map(|it| it.1));
        row![path; path.as_str(), verb(*kind), *place, marks::dotted(notes.map(Into::into)).yellow()]
            .detail(approximate.then(approximate_note))
    });
    page.empty("No file has changed, or every change has been undone.")
}

/// What `muleteer diff` prints, below its files.
pub(super) fn of_snapshots(diff: &RunDiff) -> Page {
    let mut text: Vec<_> = diff.files.iter().map(changed_file).collect();
    text.extend(diff.files.iter().any(|file| file.approximate).then(approximate_note));
    text.extend(diff.notices.iter().cloned().map(Paragraph::note));
    text.extend(patch(&String::from_utf8_lossy(&diff.patch)));
    Page::prose(text).empty("No file has changed.")
}

/// What the journal has of each attempt's changes, for a run that has no snapshots.
pub(super) fn of_attempts<'a>(files: impl Iterator<Item = &'a FileDiff>) -> Page {
    let describe = |(index, FileDiff { change, patch: kept }): (usize, &FileDiff)| {
        let (counts, hunks) = match kept {
            Patch::Text { added, removed, hunks, .. } => {
                (format!("  +{added} -{removed}"), &**hunks)
            }
            _ => (String::new(), ""),
        };
        let mut text = Vec::from_iter((index > 0).then(Paragraph::default));
        text.push(file(change.kind, &change.path, &counts, change.approximate));
        text.extend(change.approximate.then(approximate_note));
        text.extend(patch(hunks));
        text.extend(kept.remark().map(|remark| Paragraph::new(remark.dim())));
        text
    };
    Page::prose(files.enumerate().flat_map(describe)).empty("No file has changed.")
}

pub(super) fn changed_file(changed: &ChangedFile) -> Paragraph {
    let counts = changed.lines.map(|it| format!("  +{} -{}", it.added, it.removed));
    file(changed.kind, &changed.path, &counts.unwrap_or_default(), changed.approximate)
}

/// A line break in a file's name must not pass for the start of another entry.
pub(super) fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

fn file(kind: ChangeKind, path: &str, counts: &str, approximate: bool) -> Paragraph {
    let remark = if approximate { "  (approximate)" } else { "" };
    let lead = format!("{:9}", verb(kind)).yellow();
    Paragraph::with_lead(lead, format!("{}{counts}{remark}", one_line(path)))
}

fn approximate_note() -> Paragraph {
    Paragraph::with_lead("approximate: ".yellow(), APPROXIMATE)
}

/// The lines of a patch, less those that only `git apply` has a use for.
fn patch(patch: &str) -> Vec<Paragraph> {
    let (mut text, mut is_binary) = (Vec::new(), false);
    let mut lines = details::lines(patch);
    for (kind, line) in lines.by_ref() {
        let starts = |start: &str| line.starts_with(start);
        match kind {
            LineKind::Hunk if starts("diff --git ") => {
                is_binary = false;
                text.extend([Paragraph::default(), Paragraph::new(shortened(line).bold())]);
            }
            _ if is_binary => {}
            LineKind::Hunk if starts("@@") => text.push(Paragraph::new(shortened(line).cyan())),
            LineKind::Hunk if ["index ", "--- ", "+++ "].into_iter().any(starts) => {}
            LineKind::Hunk => {
                is_binary = starts("GIT binary patch");
                text.push(Paragraph::new(shortened(line).dim()));
            }
            LineKind::Added => text.push(signed(line, Style::new().green())),
            LineKind::Removed => text.push(signed(line, Style::new().red())),
            LineKind::Context => text.push(signed(line, Style::new())),
        }
        if text.len() >= MOST_LINES {
            break;
        }
    }
    let rest = Some(lines.count()).filter(|&rest| rest > 0);
    text.extend(rest.map(|rest| {
        Paragraph::note(format!("`muleteer diff` has {}", counted(rest, "more line")))
    }));
    text
}

/// The sign is the lead, so that a wrapped line cannot be taken for a new one.
fn signed(line: &str, style: Style) -> Paragraph {
    let (sign, rest) = line.split_at(1);
    Paragraph::with_lead(Span::styled(sign.to_owned(), style), Span::styled(shortened(rest), style))
}

fn shortened(line: &str) -> String {
    match line.split_at(line.floor_char_boundary(LONGEST_LINE)) {
        (whole, "") => whole.to_owned(),
        (head, rest) => format!("{head}… {}", counted(rest.len(), "more byte")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Vec<String> {
        patch(text).iter().map(|it| format!("{}{}", it.lead, it.text)).collect()
    }

    #[test]
    fn binary_data_is_left_out_and_content_never_is() {
        let text = "diff --git a/a b/a\nindex 1..2\nGIT binary patch\nliteral 3\nKcmZ\n\n\
            diff --git a/b b/b\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n--- old\n+++ new\n";
        assert_eq!(
            shown(text).join("|"),
            "|diff --git a/a b/a|GIT binary patch||diff --git a/b b/b|@@ -1 +1 @@|--- old|+++ new"
        );
    }

    #[test]
    fn what_is_cut_is_counted() {
        let lines = shown(&format!("@@\n+{}\n{}", "é".repeat(2_005), "+x\n".repeat(MOST_LINES)));
        assert!(lines[1].ends_with("é… 10 more bytes"));
        assert_eq!(lines[MOST_LINES..], ["note: `muleteer diff` has 2 more lines"]);
    }
}
