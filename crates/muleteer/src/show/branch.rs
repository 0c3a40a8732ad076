//! Where a mission or a `--worktree` run left its work, and how to take it.

use std::borrow::Cow;

use muleteer_app::view::runs::RunReport;
use muleteer_core::{RunBranch, RunStatus};

use super::fault;
use super::paint::{Paint, escape};

pub(super) fn text(report: &RunReport, paint: Paint) -> String {
    let Some(RunBranch { branch, path, unmerged }) = &report.view.branch else {
        return String::new();
    };
    if report.view.is_mission {
        return of_mission(report, branch, *unmerged, paint);
    }
    let folder = path.as_ref().map(|path| path.to_string_lossy());
    let place = folder.as_ref().map(|folder| format!(", in {folder}")).unwrap_or_default();
    let fact = match (report.status, unmerged, &folder) {
        (RunStatus::Running, ..) => format!("it works on branch {branch}{place}"),
        (_, true, _) => format!("its work is committed on branch {branch}{place}"),
        (_, false, Some(_)) => format!("its worktree is kept, on branch {branch}{place}"),
        (_, false, None) => format!("there is nothing to merge from branch {branch}"),
    };
    let merge = unmerged.then(|| format!("merge it with `git merge {}`", quoted(branch)));
    // `git worktree remove` would take ignored files with it.
    let removal = (folder.is_some() && report.status == RunStatus::Ok).then(|| {
        "`muleteer prune` removes the worktree once your checkout has all its work".to_owned()
    });
    let hints: String =
        merge.into_iter().chain(removal).map(|hint| fault::hint(&hint, paint)).collect();
    format!("{}\n{hints}", escape(&fact))
}

fn of_mission(report: &RunReport, branch: &str, unmerged: bool, paint: Paint) -> String {
    match report.status {
        _ if report.run.simulated || !unmerged => String::new(),
        RunStatus::Ok | RunStatus::Partial => fault::hint(
            &format!(
                "merge {branch} into your checkout with `muleteer mission apply {}`",
                report.run.name
            ),
            paint,
        ),
        _ => format!("the tasks that were verified are on branch {}\n", escape(branch)),
    }
}

/// `word`, fit to be pasted into a shell.
fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}
