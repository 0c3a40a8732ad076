//! Removing old runs, but never the only record of work that is not merged.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use muleteer_core::{Event, Fault};
use muleteer_journal::{Journal, RunEntry};
use muleteer_workspace::RunLeftovers;
use muleteer_workspace::snapshots::History;
use serde::Serialize;

use crate::run::newer;
use crate::view::{runs, watch};
use crate::{App, changes};

const RUNNING: &str = "it is running";
const NEWER: &str = "a newer Muleteer has written to it; upgrade to prune it";

/// What became of the runs that were old enough.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Pruned {
    /// Gone, or in a dry run those that would be.
    pub removed: Vec<PrunedRun>,
    /// Each with its reason.
    pub kept: Vec<PrunedRun>,
}

/// A run that was old enough.
#[derive(Clone, Debug, Serialize)]
pub struct PrunedRun {
    /// Its name.
    pub run: String,
    /// The root of its project.
    pub project: PathBuf,
    /// When it last did anything.
    pub last_active: Timestamp,
    /// Why it is kept.
    pub reason: Option<String>,
}

/// Removes every project's runs that have done nothing for `older_than`, with their worktrees.
pub async fn older_than(
    app: &App,
    older_than: SignedDuration,
    dry_run: bool,
) -> Result<Pruned, Fault> {
    app.reserve_for_the_user("prune runs")?;
    let mut pruned = Pruned::default();
    let Some(mut journal) = Journal::existing(&app.folders.data)? else { return Ok(pruned) };
    let now = Timestamp::now();
    for run in journal.every_run()? {
        let last_active = journal.last_active(&run)?;
        if last_active.duration_until(now) < older_than {
            continue;
        }
        let reason = prune_one(app, &mut journal, &run, last_active, dry_run).await?;
        let list = if reason.is_some() { &mut pruned.kept } else { &mut pruned.removed };
        list.push(PrunedRun { run: run.name, project: run.project, last_active, reason });
    }
    if !dry_run && !pruned.removed.is_empty() {
        let projects = BTreeSet::from_iter(pruned.removed.iter().map(|run| &run.project));
        for project in projects {
            free_snapshots(app, &journal, project)?;
        }
        journal.compact();
    }
    Ok(pruned)
}

/// Deletes those of the project's snapshots that none of its runs refers to.
fn free_snapshots(app: &App, journal: &Journal, project: &Path) -> Result<(), Fault> {
    let store = changes::store(&app.folders, project);
    store.sweep(|| {
        let mut needed = HashSet::new();
        for run in journal.every_run()?.iter().filter(|run| run.project == project) {
            let mut history = History::new(project);
            if !newer::read_whole(journal, run, |record| history.apply(&record))? {
                // An event of an unknown kind may refer to any snapshot.
                return Ok(None);
            }
            history.reach(&store, &mut needed);
        }
        Ok(Some(needed))
    })
}

/// Gives the reason to keep it, if there is one.
async fn prune_one(
    app: &App,
    journal: &mut Journal,
    run: &RunEntry,
    last_active: Timestamp,
    dry_run: bool,
) -> Result<Option<String>, Fault> {
    if journal.is_held(run) {
        return Ok(Some(RUNNING.to_owned()));
    }
    // Where git cannot tell, there may be work.
    let or_why = |fault: Fault| Some(fault.message);
    let Some(remains) = remains(app, journal, run)? else { return Ok(Some(NEWER.to_owned())) };
    let git = app.git();
    if dry_run {
        return Ok(remains.unmerged(&git).await.unwrap_or_else(or_why));
    }
    let Some(held) = journal.hold(run)? else { return Ok(Some(RUNNING.to_owned())) };
    if journal.last_active(run)? != last_active {
        return Ok(Some("it has just been resumed".to_owned()));
    }
    let reason = remains.clear(&git).await.unwrap_or_else(or_why);
    if reason.is_none() {
        journal.remove(run, held)?;
        let _ = fs::remove_file(watch::state_file(app, run));
        let _ = fs::remove_dir_all(app.fleet_folder(run));
    }
    Ok(reason)
}

/// Gives `None` if an event of an unknown kind may tell of more.
fn remains(app: &App, journal: &Journal, run: &RunEntry) -> Result<Option<RunLeftovers>, Fault> {
    let worktrees = &app.folders.worktrees;
    let worktrees = &worktrees.canonicalize().unwrap_or_else(|_| worktrees.clone());
    let home = worktrees.join(runs::file_name(run));
    // An attempt that was killed never said that it had a worktree.
    let mut possible = vec![home.clone()];
    let mut remains = RunLeftovers { root: run.project.clone(), home, ..RunLeftovers::default() };
    let is_whole = newer::read_whole(journal, run, |record| match record.event {
        Event::StepAsked { key, .. } => {
            let key = muleteer_engine::attempt_key(run.started_at, &key);
            possible.push(muleteer_executor::worktree::folder(worktrees, &key));
        }
        Event::AttemptEnded { changes, .. } => {
            remains.written.extend(changes.files.into_iter().map(|file| file.path.into()));
            if let Some(worktree) = changes.worktree {
                remains.folders.extend(worktree.path);
                remains.branches.insert(worktree.branch);
            }
        }
        Event::Mission(_) => remains.is_mission = true,
        Event::Branch(branch) => {
            remains.folders.extend(branch.path);
            remains.branches.insert(branch.branch);
        }
        _ => {}
    })?;
    // A step's folder may be gone, and still be bound to a branch.
    let has_branches = !remains.branches.is_empty();
    remains.folders.extend(possible.into_iter().filter(|it| has_branches || it.exists()));
    Ok(is_whole.then_some(remains))
}
