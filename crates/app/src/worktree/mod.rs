//! `--worktree`: a whole run on a branch of its own.

mod reroot;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_contract::Reroot;
use muleteer_core::{Fault, FaultKind, Grant, Place, Policy, RunBranch, RunStatus};
use muleteer_engine::Engine;
use muleteer_journal::{Journal, RunEntry, RunView};
use muleteer_workspace::{Branch, Git, Sprout};

use self::reroot::Rerooted;
use crate::{App, Choices, Launch, Naming, runs, status};

/// How the names start of the variables that Muleteer's own git commands get.
const GIT_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG"];

/// A pass's hold on its run's branch.
pub(crate) struct RunTree {
    branch: Branch,
    project: Place,
    /// The run's own folder of results, from the root. What git ignores in it is copied to and fro.
    results: PathBuf,
    keep: bool,
    reroot: Reroot,
}

impl App {
    /// A run that has a branch stays on it, flag or no flag, because its saved answers speak of files there.
    pub(crate) fn settle_worktree(
        &self,
        launch: &mut Launch,
        naming: &Naming,
    ) -> Result<(), Fault> {
        let root = crate::locate(&launch.cwd)?.root;
        let operation = &mut launch.choices.operation;
        if let Some(name) = naming.name.as_deref().filter(|_| !naming.fresh && !launch.simulate)
            && let Some(journal) = Journal::existing(&self.folders.data)?
            && let Some(run) = journal.runs_named(name)?.iter().find(|run| run.project == root)
        {
            operation.worktree |= journal.launch(run)?["choices"]["operation"]["worktree"] == true;
        }
        if operation.worktree { Branch::check(&root) } else { Ok(()) }
    }

    /// Git with the user's own settings and identity, and no key.
    pub(crate) fn git(&self) -> Git {
        let needed = self.environment.iter().filter(|(name, _)| {
            name.to_str()
                .is_some_and(|name| GIT_VARIABLES.iter().any(|start| name.starts_with(start)))
        });
        Git::new(needed.map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

impl RunTree {
    /// The run's worktree, if it asks for one.
    pub(crate) async fn open(
        app: &App,
        choices: &Choices,
        run: &RunEntry,
    ) -> Result<Option<Self>, Fault> {
        let Choices { operation, range, .. } = choices;
        if !operation.worktree {
            return Ok(None);
        }
        let for_pi_runner = operation.env_file.is_some();
        let sprout = Sprout {
            id: &runs::file_name(run),
            parent: &app.folders.worktrees,
            name: &format!("{}/{}", if for_pi_runner { "pi" } else { "muleteer" }, run.name),
            // The steps before the range may have been run by pi-runner itself.
            adopt: for_pi_runner && range.from.is_some(),
        };
        let branch = Branch::open(&app.git(), &app.place, sprout).await?;
        let [from, to] =
            [&app.place, branch.place()].map(|it| it.root.to_string_lossy().into_owned());
        let results = status::folder(&app.place, &run.name);
        let tree = Self {
            results: results.strip_prefix(&app.place.root).unwrap_or(&results).to_owned(),
            project: app.place.clone(),
            // A run that stops early is not finished with what it has built.
            keep: operation.keep_worktree || range.until.is_some(),
            reroot: Reroot { from, to },
            branch,
        };
        tree.copy_results(&tree.project.root, &tree.place().root, false).await?;
        Ok(Some(tree))
    }

    pub(crate) fn place(&self) -> &Place {
        self.branch.place()
    }

    /// How it stands while the run is at work.
    pub(crate) fn standing(&self) -> RunBranch {
        RunBranch {
            branch: self.branch.name().to_owned(),
            path: Some(self.place().root.clone()),
            unmerged: false,
        }
    }

    /// Points the paths of `engine`'s script at the worktree, and tells the user where that is.
    pub(crate) async fn house<'a>(&self, mut engine: Engine<'a>) -> Engine<'a> {
        let (branch, folder) = (self.branch.name(), self.place().root.display());
        engine.notices.push(format!("working on branch {branch}, in {folder}"));
        if self.branch.misses_changes().await {
            engine.notices.push(
                "the project has uncommitted changes, which that branch does not have".into(),
            );
        }
        if let Some(folder) = &mut engine.conventions.project_dir {
            *folder = self.reroot.text(&folder.to_string_lossy()).into();
        }
        widen(Arc::make_mut(&mut engine.policy), &Vec::from_iter(self.branch.borrowed()));
        Engine {
            source: Box::new(Rerooted { source: engine.source, reroot: self.reroot.clone() }),
            ..engine
        }
    }

    /// Commits the work. The worktree goes only if the run ended well and nothing would go with it.
    pub(crate) async fn close(self, run: &RunEntry, view: &RunView) -> Result<RunBranch, Fault> {
        let status = view.ended.unwrap_or(RunStatus::Failed);
        let message = format!("{}: run {} ({})", run.program, run.name, status.name());
        let handover = self.branch.commit(&message).await?;
        self.copy_results(&self.place().root, &self.project.root, true).await?;

        let mut left = RunBranch { unmerged: handover.is_ahead, ..self.standing() };
        let Some(branch) = handover.branch else {
            return Ok(RunBranch { unmerged: false, ..left });
        };
        left.branch = branch;
        if status == RunStatus::Ok && !self.keep && !self.holds_ignored_work(view).await? {
            self.branch.remove().await?;
            left.path = None;
        }
        Ok(left)
    }

    /// Whether a step wrote, or had to leave, a file that is neither in the commit nor among the results.
    async fn holds_ignored_work(&self, view: &RunView) -> Result<bool, Fault> {
        let Place { root, cwd } = self.place();
        let work = view.steps.iter().flat_map(|step| {
            let required = step.inspection.iter().flat_map(|found| &found.files);
            let required = required.flat_map(|file| [cwd, root].map(|base| base.join(&file.path)));
            step.changes.files.iter().map(|change| root.join(&change.path)).chain(required)
        });
        let inside = work
            .filter_map(|path| Some(path.canonicalize().ok()?.strip_prefix(root).ok()?.to_owned()));
        let paths: Vec<PathBuf> = inside.filter(|path| path.file_name().is_some()).collect();
        let ignored = self.branch.ignored(root, &paths).await?;
        Ok(ignored.iter().any(|path| !path.starts_with(&self.results)))
    }

    /// Files that git does not ignore are on the branch, and a copy would stand in the way of its merge.
    async fn copy_results(&self, from: &Path, to: &Path, replace: bool) -> Result<(), Fault> {
        for path in self.branch.ignored(from, std::slice::from_ref(&self.results)).await? {
            let (source, target) = (from.join(&path), to.join(&path));
            let is_wanted = source.is_file()
                && !source.is_symlink()
                && !status::is_own(&path)
                && (replace || !target.exists());
            if is_wanted {
                copy_within(&source, &target, to).map_err(|error| {
                    Fault::new(
                        FaultKind::Workspace,
                        format!("cannot write {}: {error}", target.display()),
                    )
                })?;
            }
        }
        Ok(())
    }
}

/// Lets steps read through the links to the project's dependencies, under whichever policy they name.
pub(crate) fn widen(policy: &mut Policy, borrowed: &[PathBuf]) {
    policy.grants.extend(borrowed.iter().cloned().map(Grant::Read));
    policy.named.values_mut().for_each(|named| widen(named, borrowed));
}

/// Agents and repositories make links, so none may lead the copy out of `root`.
fn copy_within(source: &Path, target: &Path, root: &Path) -> std::io::Result<()> {
    if target.ancestors().take_while(|path| *path != root).any(Path::is_symlink) {
        return Err(std::io::Error::other("a link is in the way"));
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(source, target).map(drop)
}
