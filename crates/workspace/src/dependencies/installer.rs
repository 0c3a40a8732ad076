//! Copies the project's dependencies into a worktree, and installs whatever has changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Place};
use muleteer_os::{blocking, replace};

use super::commands::{Install, InstallPlanner};
use super::environment::{Environment, Overrides};
use super::layout::{self, ProjectLayout};
use super::manifest::{self, Manifests};
use super::plan::{CopyPlan, ignore_all, make_room};
use super::record::InstallRecord;
use super::status::GitStatus;
use super::{OWN_FOLDER, is_beyond_link, is_folder, name, python};
use crate::git::with_paths;
use crate::{Git, cannot};

#[derive(Clone, Debug)]
pub struct DependencySource {
    /// The project whose installed dependencies are copied. `None` on a fleet's worker.
    pub project: Option<PathBuf>,
    /// The user's `setup` command, which replaces both copying and installing.
    pub setup: Option<String>,
}

/// Runs install commands.
pub trait Shell: Sync {
    /// Runs `command` in `folder`. If it fails, the error is the end of its output.
    fn run(
        &self,
        command: &str,
        folder: &Path,
        environment: &[(OsString, OsString)],
    ) -> impl Future<Output = Result<(), String>> + Send;
}

/// Installs one worktree's dependencies. Nothing else may change the worktree meanwhile.
pub struct Installer<'a, S> {
    pub source: &'a DependencySource,
    pub place: &'a Place,
    /// The variables that commands would have in the project.
    pub environment: &'a [(OsString, OsString)],
    pub git: &'a Git,
    pub shell: &'a S,
    /// Whether to repeat an install that has already failed with the same manifests.
    pub retries: bool,
}

/// A worktree that is ready for commands.
#[derive(Debug, Default)]
pub struct Installed {
    overrides: Overrides,
    /// Why the worktree lacks something that its manifests ask for.
    pub failure: Option<InstallFailure>,
}

#[derive(Debug)]
pub struct InstallFailure {
    /// The command, and the end of its output.
    pub message: String,
    /// Commands would find other versions than the manifests ask for.
    pub is_stale: bool,
}

impl Installed {
    /// Adapts the `variables` of the project's commands to the worktree.
    pub fn environment(&self, variables: &[(OsString, OsString)]) -> Arc<[(OsString, OsString)]> {
        self.overrides.apply(variables)
    }
}

impl<S: Shell> Installer<'_, S> {
    /// Brings the worktree up to date, which is usually quick after the first call. Safe to kill at
    /// any point.
    ///
    /// # Errors
    /// Files cannot be copied, or `setup` fails where it has never succeeded. Any other failure
    /// goes in [`Installed::failure`], since an agent's edit may have caused it and an agent must
    /// be able to fix it.
    pub async fn run(&self) -> Result<Installed, Fault> {
        let root = &self.place.root;
        let stored = InstallRecord::load(root);
        let mut record = stored.clone().unwrap_or_default();
        if let Some(killed) = record.installing.take() {
            record.paths.extend(killed.restore(self.git, root).await?);
        }
        let (layout, manifests) = self.layout().await;
        if stored.is_none() {
            record.tracked = self.tracked(&layout).await;
        }

        let mut overrides = self.fill(&layout, stored.is_none(), &mut record).await?;
        let mut failure = None;
        if self.retries || record.failed.as_ref() != Some(&manifests) {
            failure = self.install(&mut overrides, manifests, &mut record).await?;
        }
        let fatal = failure.take_if(|_| self.source.setup.is_some() && !record.has_succeeded);
        record.failed.take_if(|_| fatal.is_some());
        if stored.as_ref() != Some(&record) {
            record.save(root).await?;
        }
        match fatal {
            Some(InstallFailure { message, .. }) => Err(Fault::new(FaultKind::Workspace, message)
                .hint("correct `setup` under [worktree] in the settings, and resume the run")),
            None => Ok(Installed { overrides, failure }),
        }
    }

    /// Does the work that needs no install command, and drops from `record` the paths that are
    /// gone.
    async fn fill(
        &self,
        layout: &Arc<ProjectLayout>,
        is_new: bool,
        record: &mut InstallRecord,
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
        if layout.has_python() {
            overrides.start_up = Some(self.write_start_up_module().await?);
            record.paths.insert(OWN_FOLDER.into());
        }
        match self.source {
            DependencySource { project: Some(project), setup: None } => {
                let plan = if layout.has_python() {
                    let (project, environment) = (project.clone(), self.variables());
                    blocking(move || CopyPlan::active(&project, &environment)).await
                } else {
                    CopyPlan::default()
                };
                overrides.path_map = plan.path_map(project, root).await;
                if is_incomplete || !plan.0.keys().all(|copy| self.has(copy)) {
                    self.copy(project, plan, layout, is_new, record).await?;
                }
            }
            DependencySource { project: Some(project), setup: Some(_) } => {
                overrides.path_map.add(project, root);
                self.remove_links(layout)?;
            }
            DependencySource { project: None, .. } if is_incomplete => record.manifests.clear(),
            DependencySource { project: None, .. } => {}
        }
        overrides.activated = record.activated.as_ref().map(|path| root.join(path));
        overrides.uses_pnpm = layout.manifests.iter().any(|it| name(it).starts_with("pnpm-"))
            || record.paths.iter().any(|it| root.join(it).join(".modules.yaml").exists());
        Ok(overrides)
    }

    async fn layout(&self) -> (Arc<ProjectLayout>, Manifests) {
        let root = self.place.root.clone();
        blocking(move || {
            let layout = ProjectLayout::of(&root);
            let manifests = manifest::read(&root, &layout.manifests);
            (Arc::new(layout), manifests)
        })
        .await
    }

    /// The dependency folders of which git tracks any part.
    async fn tracked(&self, layout: &Arc<ProjectLayout>) -> BTreeSet<PathBuf> {
        let (root, layout) = (self.place.root.clone(), layout.clone());
        let mut tracked = BTreeSet::new();
        for folder in blocking(move || layout.dependency_folders(&root)).await {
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

    fn remove_links(&self, layout: &ProjectLayout) -> Result<(), Fault> {
        let root = &self.place.root;
        let links = super::beside_manifests(root, &layout.manifests);
        for link in links.iter().filter(|it| self.is_link_to_project(it)).map(|it| root.join(it)) {
            fs::remove_file(&link).map_err(cannot("remove", &link))?;
        }
        Ok(())
    }

    /// Returns the module's folder.
    async fn write_start_up_module(&self) -> Result<PathBuf, Fault> {
        let folder = self.place.root.join(OWN_FOLDER);
        let module = folder.join("sitecustomize.py");
        let text = python::start_up_module(self.source.project.as_deref().unwrap_or("".as_ref()));
        blocking(move || {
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
        })
        .await
    }

    /// Copies what `project` has installed and the worktree lacks.
    async fn copy(
        &self,
        project: &Path,
        mut plan: CopyPlan,
        layout: &Arc<ProjectLayout>,
        is_new: bool,
        record: &mut InstallRecord,
    ) -> Result<(), Fault> {
        let (from, layout) = (project.to_owned(), layout.clone());
        let (folders, mut products, manifests) = blocking(move || {
            let manifests = manifest::read(&from, &layout.manifests);
            (layout.dependency_folders(&from), layout.install_products(&from), manifests)
        })
        .await;
        // A product that git does not ignore is the user's own file, unless it is a metadata
        // folder.
        let is_needed = |path: &PathBuf| !self.has(path) || record.copying.contains(path);
        products.retain(is_needed);
        let (metadata, files): (Vec<_>, _) =
            products.into_iter().partition(|path| project.join(path).is_dir());
        let files = self.ignored(project, &files).await;
        plan.add(project, [folders, metadata, files].concat());

        let root = self.place.root.clone();
        let path_map = plan.path_map(project, &root).await;
        // A scratch copy already has the folders that are not ignored, but they hold the project's
        // paths.
        let is_unadjusted = |copy: &PathBuf| {
            is_new && is_folder(&root.join(copy)) && !record.tracked.contains(copy)
        };
        let present = plan.0.extract_if(.., |copy, _| !is_needed(copy) && !is_unadjusted(copy));
        let mut present = Vec::from_iter(present.map(|(copy, _)| copy));
        // Git may track part of a folder, such as a `.gitkeep`.
        present.retain(|copy| !record.paths.contains(copy));
        let rest = present.iter().flat_map(|folder| layout::entries(project, folder));
        plan.0.extend(rest.filter(is_needed).map(|path| (path.clone(), project.join(path))));
        if is_new || !plan.0.is_empty() {
            record.manifests = manifests;
        }
        record.copying = plan.0.keys().cloned().collect();
        record.paths.extend(record.copying.clone());
        record.save(&root).await?;
        let (environment, caller) = (self.variables(), Arc::new(()));
        let (to, watched) = (root.clone(), Arc::downgrade(&caller));
        blocking(move || plan.copy(&to, path_map, &environment, watched)).await?;
        record.copying.clear();
        record.save(&root).await
    }

    /// The `files` that git ignores in `project`.
    async fn ignored(&self, project: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
        if files.is_empty() {
            return Vec::new();
        }
        let list = "--literal-pathspecs ls-files -z --others --ignored --exclude-standard --";
        let list = Vec::from_iter(list.split(' '));
        self.git.paths(project, &with_paths(&list, files)).await.unwrap_or_default()
    }

    /// Installs what `manifests` ask for beyond the manifests in `record`.
    async fn install(
        &self,
        overrides: &mut Overrides,
        manifests: Manifests,
        record: &mut InstallRecord,
    ) -> Result<Option<InstallFailure>, Fault> {
        let (place, root) = (self.place, &self.place.root);
        let environment = Environment(overrides.apply(self.environment).to_vec());
        let (before, now) = (&record.manifests, &manifests);
        let installs = match self.source.setup.clone() {
            None => {
                let planner = InstallPlanner {
                    place: place.clone(),
                    environment: environment.clone(),
                    before: before.clone(),
                    now: now.clone(),
                };
                blocking(move || planner.installs()).await
            }
            setup if setup == record.setup && before == now => Vec::new(),
            Some(command) => {
                vec![Install { folder: PathBuf::new(), command, updates: true, makes: None }]
            }
        };
        let mut failure: Option<InstallFailure> = None;
        for Install { folder, command, updates, makes } in installs {
            let status = GitStatus::of(self.git, root).await?;
            record.installing = Some(status.clone());
            record.activated = makes.or(record.activated.take());
            record.save(root).await?;
            let folder: PathBuf = root.iter().chain(&folder).collect();
            let ran = self.shell.run(&command, &folder, &environment.0).await;
            record.paths.extend(status.restore(self.git, root).await?);
            record.installing = None;
            record.save(root).await?;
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
