//! `--worktree`: a whole run on a branch of its own.

mod reroot;
mod trailers;

use std::fs;
use std::path::{Path, PathBuf};

use muleteer_contract::Reroot;
use muleteer_core::{
    Fault, FaultKind, Place, Route, RunBranch, RunStatus, Source, StepId, StepStatus,
};
use muleteer_engine::Engine;
use muleteer_journal::{Journal, RunEntry, RunView};
use muleteer_workspace::{BranchSpec, Git, Repository, Start, Worktree, some_of};

use self::reroot::Rerooted;
pub(crate) use self::trailers::trailers;
use crate::pi_runner::status;
use crate::run::assembly::Assembly;
use crate::view::runs;
use crate::{App, Choices, Launch, Naming};

/// How the names start of the variables that Muleteer's own git commands get.
const GIT_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG"];

/// A pass's hold on its run's branch.
pub(crate) struct RunTree {
    worktree: Worktree,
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
        if operation.worktree { self.check_repository(&root) } else { Ok(()) }
    }

    fn check_repository(&self, root: &Path) -> Result<(), Fault> {
        let Some(problem) = Repository::obstacle(&self.git(), root) else { return Ok(()) };
        let message = format!("the run asks for a worktree, but {} {problem}", root.display());
        Err(Fault::new(FaultKind::Workspace, message)
            .hint("make it a repository with a commit, or run without `--worktree`"))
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

impl Assembly {
    /// The repository at `root`, of which no secret is to get into a commit.
    pub(crate) async fn repository(&self, root: &Path) -> Result<Repository, Fault> {
        Ok(Repository::open(&self.app.git(), root).await?.with_secrets(self.secret_filter()?))
    }
}

impl RunTree {
    /// The run's worktree, if it asks for one.
    pub(crate) async fn open(assembly: &Assembly, run: &RunEntry) -> Result<Option<Self>, Fault> {
        let Assembly { app, choices: Choices { operation, range, .. }, .. } = assembly;
        if !operation.worktree {
            return Ok(None);
        }
        let for_pi_runner = operation.env_file.is_some();
        let branch = BranchSpec {
            name: &format!("{}/{}", if for_pi_runner { "pi" } else { "muleteer" }, run.name),
            // The steps before the range may have been run by pi-runner itself.
            adopt: for_pi_runner && range.from.is_some(),
        };
        app.check_repository(&app.place.root)?;
        let repository = assembly.repository(&app.place.root).await?;
        let folder = app.folders.worktrees.join(runs::file_name(run));
        let worktree =
            Worktree::open(&repository, &app.place, &folder, Start::Files, Some(branch)).await?;
        let [from, to] =
            [&app.place, worktree.place()].map(|it| it.root.to_string_lossy().into_owned());
        let results = status::folder(&app.place, &run.name);
        let tree = Self {
            results: results.strip_prefix(&app.place.root).unwrap_or(&results).to_owned(),
            project: app.place.clone(),
            // A run that stops early is not finished with what it has built.
            keep: operation.keep_worktree || range.until.is_some(),
            reroot: Reroot { from, to },
            worktree,
        };
        tree.copy_results(&tree.project.root, &tree.place().root, false).await?;
        Ok(Some(tree))
    }

    pub(crate) fn place(&self) -> &Place {
        self.worktree.place()
    }

    /// How it stands while the run is at work.
    pub(crate) fn standing(&self) -> RunBranch {
        RunBranch {
            branch: self.worktree.branch().unwrap_or_default(),
            path: Some(self.place().root.clone()),
            unmerged: false,
        }
    }

    /// Points the paths of `engine`'s script at the worktree, and tells the user where that is.
    pub(crate) fn configure_engine<'a>(&self, mut engine: Engine<'a>) -> Engine<'a> {
        let (branch, folder) = (self.standing().branch, self.place().root.display());
        engine.notices.push(format!("working on branch {branch}, in {folder}"));
        engine.notices.extend(self.worktree.notices.iter().cloned());
        if let Some(folder) = &mut engine.conventions.project_dir {
            *folder = self.reroot.text(&folder.to_string_lossy()).into();
        }
        Engine { source: self.rerooted(engine.source), ..engine }
    }

    /// `source`, with its paths pointed at the worktree.
    pub(crate) fn rerooted<'a>(&self, source: Box<dyn Source + 'a>) -> Box<dyn Source + 'a> {
        Box::new(Rerooted { source, reroot: self.reroot.clone() })
    }

    /// Commits the work. The worktree goes only if the run ended well and nothing would go with it.
    ///
    /// A `subject` is for a commit that is no step's work. Gives how the branch then stands, and what the user should know.
    pub(crate) async fn close(
        self,
        run: &RunEntry,
        view: &RunView,
        subject: Option<&str>,
    ) -> Result<(RunBranch, Vec<String>), Fault> {
        let status = view.ended.unwrap_or(RunStatus::Failed);
        let of_pass = format!("{}: run {} ({})", run.program, run.name, status.name());
        let trailers = trailers(&run.name, authors(view).filter(|_| subject.is_none()));
        let message = format!("{}\n\n{trailers}", subject.unwrap_or(&of_pass));
        // The agents' own commits are published even if this one fails.
        let committed = self.worktree.commit(&message).await;
        let handover = committed.and(self.worktree.hand_back().await).map_err(|fault| {
            let (folder, why) = (self.place().root.display(), fault.message);
            Fault::new(fault.kind, format!("the work in {folder} could not be committed: {why}"))
                .hint(format!(
                    "it is still there; mend that, and run `muleteer resume {}`",
                    run.name
                ))
        })?;
        self.worktree.add_outputs(self.outputs(view))?;
        self.copy_results(&self.place().root, &self.project.root, true).await?;

        let (branch, unmerged, mut notices) =
            (handover.branch, handover.is_ahead, handover.notices);
        let mut left = RunBranch { branch, unmerged, ..self.standing() };
        if status == RunStatus::Ok && !self.keep && !self.worktree.is_locked() {
            match self.remove().await {
                Ok(()) => left.path = None,
                Err(why) => notices.push(format!("the worktree is kept: {why}")),
            }
        }
        Ok((left, notices))
    }

    async fn remove(self) -> Result<(), String> {
        let files = self.worktree.only_copies().await.map_err(|fault| fault.message)?;
        if !files.is_empty() {
            return Err(format!("no commit has {}", some_of(&files)));
        }
        self.worktree.remove().await.map_err(|fault| fault.message)
    }

    /// The files that steps wrote, or had to leave, from the root.
    fn outputs(&self, view: &RunView) -> Vec<PathBuf> {
        let Place { root, cwd } = self.place();
        let work = view.steps.iter().flat_map(|step| {
            let required = step.inspection.iter().flat_map(|found| &found.files);
            let required = required.flat_map(|file| [cwd, root].map(|base| base.join(&file.path)));
            step.changes.files.iter().map(|change| root.join(&change.path)).chain(required)
        });
        work.filter_map(|path| Some(path.canonicalize().ok()?.strip_prefix(root).ok()?.to_owned()))
            .collect()
    }

    /// Files that git does not ignore are on the branch, and a copy would stand in the way of its merge.
    async fn copy_results(&self, from: &Path, to: &Path, replace: bool) -> Result<(), Fault> {
        for path in self.worktree.ignored(from, &self.results).await? {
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

/// The steps of this pass that changed files, each with its last route.
fn authors(view: &RunView) -> impl Iterator<Item = (&StepId, Option<&Route>)> {
    let steps = view.steps.iter();
    let steps = steps.filter(|it| it.status != StepStatus::Reused && !it.changes.files.is_empty());
    steps.map(|step| (&step.id, step.attempts.last().map(|attempt| &attempt.route)))
}

/// Agents and repositories make links, so none may lead the copy out of `root`.
fn copy_within(source: &Path, target: &Path, root: &Path) -> std::io::Result<()> {
    if target.ancestors().take_while(|path| *path != root).any(Path::is_symlink) {
        return Err(std::io::Error::other("a link is in the way"));
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(source, target).map(drop)
}
