//! Gives one worktree its dependencies: copies of the project's, and then whatever has changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Place};
use muleteer_os::{blocking, replace};

use super::commands::{Install, Planner};
use super::environment::{Environment, Overrides};
use super::manifest::{self, Manifests};
use super::originals::{Originals, ignore_all, make_room};
use super::record::Record;
use super::status::Status;
use super::survey::{self, Survey};
use super::{OWN_FOLDER, is_beyond_link, is_folder, name, python};
use crate::git::with_paths;
use crate::{Git, cannot};

/// Where worktrees get their dependencies.
#[derive(Clone, Debug)]
pub struct DependencySource {
    /// The project, whose installed dependencies are copied. A fleet's worker has none.
    pub project: Option<PathBuf>,
    /// The user's command, which takes the place of copying and installing.
    pub setup: Option<String>,
}

/// Runs the commands that install.
pub trait Shell: Sync {
    /// Runs `command` in `folder`. If it fails, the error is the end of its output.
    fn run(
        &self,
        command: &str,
        folder: &Path,
        environment: &[(OsString, OsString)],
    ) -> impl Future<Output = Result<(), String>> + Send;
}

/// The work on one worktree. Nothing else may be changing it.
pub struct Installer<'a, S> {
    /// Where its dependencies come from.
    pub source: &'a DependencySource,
    /// The worktree.
    pub place: &'a Place,
    /// The variables that commands would have in the project.
    pub environment: &'a [(OsString, OsString)],
    /// Git, as the user has it.
    pub git: &'a Git,
    /// Runs the commands that install.
    pub shell: &'a S,
    /// Whether to try again what has failed with the same manifests.
    pub retries: bool,
}

/// A worktree that is ready for commands.
#[derive(Debug, Default)]
pub struct Installed {
    overrides: Overrides,
    /// Why it lacks something that its manifests ask for.
    pub failure: Option<InstallFailure>,
}

/// An install that failed.
#[derive(Debug)]
pub struct InstallFailure {
    /// The command, and the end of its output.
    pub message: String,
    /// Commands would find other versions than the manifests ask for.
    pub is_stale: bool,
}

impl Installed {
    /// The variables of the project's commands, as they must be in the worktree.
    pub fn environment(&self, variables: &[(OsString, OsString)]) -> Arc<[(OsString, OsString)]> {
        self.overrides.apply(variables)
    }
}

impl<S: Shell> Installer<'_, S> {
    /// Does what is still to do, which after the first time is usually nothing. A kill at any point is safe.
    ///
    /// # Errors
    /// Files cannot be copied, or `setup` fails where it has never succeeded. Any other install may
    /// have failed through an agent's edit, which an agent must be able to mend.
    pub async fn run(&self) -> Result<Installed, Fault> {
        let root = &self.place.root;
        let stored = Record::load(root);
        let mut record = stored.clone().unwrap_or_default();
        if let Some(killed) = record.installing.take() {
            record.paths.extend(killed.restore(self.git, root).await?);
        }
        let (survey, manifests) = self.survey().await;
        if stored.is_none() {
            record.tracked = self.tracked(&survey).await;
        }

        let mut overrides = self.fill(&survey, stored.is_none(), &mut record).await?;
        let mut failure = None;
        if self.retries || record.failed.as_ref() != Some(&manifests) {
            failure = self.install(&mut overrides, manifests, &mut record).await?;
        }
        let fatal = failure.take_if(|_| self.source.setup.is_some() && !record.has_succeeded);
        record.failed.take_if(|_| fatal.is_some());
        if stored.as_ref() != Some(&record) {
            record.save(root)?;
        }
        match fatal {
            Some(InstallFailure { message, .. }) => Err(Fault::new(FaultKind::Workspace, message)
                .hint("correct `setup` under [worktree] in the settings, and resume the run")),
            None => Ok(Installed { overrides, failure }),
        }
    }

    /// Does all that needs no command, and takes what has gone out of `record`.
    async fn fill(
        &self,
        survey: &Arc<Survey>,
        is_new: bool,
        record: &mut Record,
    ) -> Result<Overrides, Fault> {
        let root = &self.place.root;
        let is_incomplete =
            is_new || !record.copying.is_empty() || !record.paths.iter().all(|it| self.has(it));
        record.paths.retain(|path| self.has(path));
        record.activated.take_if(|path| !self.has(path));
        if is_incomplete {
            (record.setup, record.failed) = (None, None);
        }

        let mut overrides = Overrides::default();
        if survey.has_python() {
            overrides.start_up = Some(self.write_start_up_module()?);
            record.paths.insert(OWN_FOLDER.into());
        }
        match self.source {
            DependencySource { project: Some(project), setup: None } => {
                let active = || Originals::active(project, &self.variables());
                let originals = survey.has_python().then(active).unwrap_or_default();
                overrides.moves = originals.moves(project, root);
                if is_incomplete || !originals.0.keys().all(|copy| self.has(copy)) {
                    self.copy(project, originals, survey, is_new, record).await?;
                }
            }
            DependencySource { project: Some(project), setup: Some(_) } => {
                overrides.moves.add(project, root);
                self.remove_links(survey)?;
            }
            DependencySource { project: None, .. } if is_incomplete => record.manifests.clear(),
            DependencySource { project: None, .. } => {}
        }
        overrides.activated = record.activated.as_ref().map(|path| root.join(path));
        overrides.uses_pnpm = survey.manifests.iter().any(|it| name(it).starts_with("pnpm-"))
            || record.paths.iter().any(|it| root.join(it).join(".modules.yaml").exists());
        Ok(overrides)
    }

    async fn survey(&self) -> (Arc<Survey>, Manifests) {
        let root = self.place.root.clone();
        blocking(move || {
            let survey = Survey::of(&root);
            let manifests = manifest::read(&root, &survey.manifests);
            (Arc::new(survey), manifests)
        })
        .await
    }

    /// The dependency folders of which git tracks any part.
    async fn tracked(&self, survey: &Arc<Survey>) -> BTreeSet<PathBuf> {
        let (root, survey) = (self.place.root.clone(), survey.clone());
        let mut tracked = BTreeSet::new();
        for folder in blocking(move || survey.dependency_folders(&root)).await {
            let list = ["--literal-pathspecs", "ls-files", "-z", "--"];
            let list = with_paths(&list, std::slice::from_ref(&folder));
            if self.git.run(&self.place.root, &list).await.is_ok_and(|files| !files.is_empty()) {
                tracked.insert(folder);
            }
        }
        tracked
    }

    fn variables(&self) -> Environment {
        Environment(self.environment.to_vec())
    }

    fn has(&self, path: &Path) -> bool {
        self.place.root.join(path).symlink_metadata().is_ok() && !self.is_link_to_project(path)
    }

    /// Release 0.1.0 linked dependency folders, and its worktrees may still be resumed.
    fn is_link_to_project(&self, path: &Path) -> bool {
        let target = self.place.root.join(path).read_link().ok();
        self.source.project.as_ref().is_some_and(|project| target == Some(project.join(path)))
    }

    fn remove_links(&self, survey: &Survey) -> Result<(), Fault> {
        let root = &self.place.root;
        let links = super::beside_manifests(root, &survey.manifests);
        for link in links.iter().filter(|it| self.is_link_to_project(it)).map(|it| root.join(it)) {
            fs::remove_file(&link).map_err(cannot("remove", &link))?;
        }
        Ok(())
    }

    /// Gives the folder that holds it.
    fn write_start_up_module(&self) -> Result<PathBuf, Fault> {
        let folder = self.place.root.join(OWN_FOLDER);
        let module = folder.join("sitecustomize.py");
        let text = python::start_up_module(self.source.project.as_deref().unwrap_or("".as_ref()));
        let write = || {
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                make_room(&folder).and_then(|()| fs::create_dir(&folder))?;
            }
            ignore_all(&folder)?;
            let is_written = fs::read_to_string(&module).is_ok_and(|found| found == text);
            if is_written { Ok(()) } else { replace(&module, text.as_bytes()) }
        };
        write().map_err(cannot("write", &module))?;
        Ok(folder)
    }

    /// Copies what `project` has installed and the worktree lacks.
    async fn copy(
        &self,
        project: &Path,
        mut originals: Originals,
        survey: &Arc<Survey>,
        is_new: bool,
        record: &mut Record,
    ) -> Result<(), Fault> {
        let (from, survey) = (project.to_owned(), survey.clone());
        let (folders, mut products, manifests) = blocking(move || {
            let manifests = manifest::read(&from, &survey.manifests);
            (survey.dependency_folders(&from), survey.install_products(&from), manifests)
        })
        .await;
        // A product that is not ignored is a file of the user's, unless it is a folder of metadata.
        let is_due = |path: &PathBuf| !self.has(path) || record.copying.contains(path);
        products.retain(is_due);
        let (metadata, files): (Vec<_>, _) =
            products.into_iter().partition(|path| project.join(path).is_dir());
        let files = self.ignored(project, &files).await;
        originals.add(project, [folders, metadata, files].concat());

        let root = self.place.root.clone();
        let moves = originals.moves(project, &root);
        // A scratch copy comes with the folders that are not ignored, and they still name the project.
        let is_raw = |copy: &PathBuf| {
            is_new && is_folder(&root.join(copy)) && !record.tracked.contains(copy)
        };
        let present = originals.0.extract_if(.., |copy, _| !is_due(copy) && !is_raw(copy));
        let mut present = Vec::from_iter(present.map(|(copy, _)| copy));
        // Git may track part of a folder, such as a `.gitkeep`.
        present.retain(|copy| !record.paths.contains(copy));
        let rest = present.iter().flat_map(|folder| survey::entries(project, folder));
        originals.0.extend(rest.filter(is_due).map(|path| (path.clone(), project.join(path))));
        if is_new || !originals.0.is_empty() {
            record.manifests = manifests;
        }
        record.copying = originals.0.keys().cloned().collect();
        record.paths.extend(record.copying.clone());
        record.save(&root)?;
        let (environment, wanted) = (self.variables(), Arc::new(()));
        let (to, is_wanted) = (root.clone(), Arc::downgrade(&wanted));
        blocking(move || originals.copy(&to, moves, &environment, is_wanted)).await?;
        record.copying.clear();
        record.save(&root)
    }

    /// Those of `files` that git ignores in `project`.
    async fn ignored(&self, project: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
        if files.is_empty() {
            return Vec::new();
        }
        let list = "--literal-pathspecs ls-files -z --others --ignored --exclude-standard --";
        let list = Vec::from_iter(list.split(' '));
        self.git.paths(project, &with_paths(&list, files)).await.unwrap_or_default()
    }

    /// Installs what `manifests` ask for, beyond those of `record`.
    async fn install(
        &self,
        overrides: &mut Overrides,
        manifests: Manifests,
        record: &mut Record,
    ) -> Result<Option<InstallFailure>, Fault> {
        let (place, root) = (self.place, &self.place.root);
        let environment = Environment(overrides.apply(self.environment).to_vec());
        let (before, now) = (&record.manifests, &manifests);
        let installs = match self.source.setup.clone() {
            None => Planner { place, environment: &environment, before, now }.installs(),
            setup if setup == record.setup && before == now => Vec::new(),
            Some(command) => {
                vec![Install { folder: PathBuf::new(), command, updates: true, makes: None }]
            }
        };
        let mut failure: Option<InstallFailure> = None;
        for Install { folder, command, updates, makes } in installs {
            let status = Status::of(self.git, root).await?;
            record.installing = Some(status.clone());
            record.activated = makes.or(record.activated.take());
            record.save(root)?;
            let folder: PathBuf = root.iter().chain(&folder).collect();
            let ran = self.shell.run(&command, &folder, &environment.0).await;
            record.paths.extend(status.restore(self.git, root).await?);
            record.installing = None;
            record.save(root)?;
            overrides.activated = record.activated.as_ref().map(|path| root.join(path));
            if let Err(output) = ran
                && failure.as_ref().is_none_or(|first| !first.is_stale)
            {
                let message = format!(
                    "cannot install the worktree's dependencies: `{command}` failed in {}:\n{output}",
                    folder.display()
                );
                failure = Some(InstallFailure { message, is_stale: updates });
            }
        }
        let folders = record.paths.iter().filter(|path| !is_beyond_link(root, path));
        for folder in folders.map(|it| root.join(it)).filter(|it| is_folder(it) && !it.is_symlink())
        {
            ignore_all(&folder).map_err(cannot("write in", &folder))?;
        }
        if failure.is_some() {
            record.failed = Some(manifests);
        } else {
            (record.manifests, record.failed, record.has_succeeded) = (manifests, None, true);
            record.setup.clone_from(&self.source.setup);
        }
        Ok(failure)
    }
}
