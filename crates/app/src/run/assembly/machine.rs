//! What a run's steps get from this machine, and what is kept from them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use muleteer_config::{Catalog, Extensions};
use muleteer_core::{Place, Secrets};
use muleteer_executor::{LocalExecutor, Machine};
use muleteer_tools::ToolResources;
use muleteer_workspace::dependencies::DependencySource;
use secrecy::SecretString;

use super::{Assembly, LoadedJob};
use crate::App;
use crate::run::gate::environment;

impl Assembly {
    /// The executor for steps that work in `place`: the project, the run's worktree or a scratch copy.
    pub(crate) fn executor(&self, place: &Place, supplies: Arc<ToolResources>) -> LocalExecutor {
        LocalExecutor::new(self.runners(), self.machine(place), supplies)
    }

    /// What the tools of steps in `place` share. It has read and started nothing yet.
    pub(crate) fn supplies(&self, place: &Place) -> ToolResources {
        let App { folders, environment, .. } = &self.app;
        let agents = folders.home.as_ref().map(|home| home.join(".agents"));
        let user_skills =
            folders.pi(environment).into_iter().chain(agents).map(|dir| dir.join("skills"));
        let script = match &self.job {
            LoadedJob::Workflow { workflow, .. } => Some(workflow.path.as_path()),
            LoadedJob::Task { .. } | LoadedJob::Mission(_) => None,
        };
        let mut supplies = ToolResources::new(
            Extensions::new(self.library.clone(), script, user_skills.collect()),
            self.services.clone(),
            &place.root,
            &shell_environment(&self.catalog, &self.app).into(),
        );
        let groups = self.settings.groups.iter();
        supplies.groups = groups.map(|(name, group)| (name.clone(), group.routes.len())).collect();
        supplies
    }

    /// What is kept out of the journal.
    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::new(self.secret_values())
    }

    /// Runs the key command of `model`, so that its key is among them. A failure is its runner's to report.
    #[cfg(feature = "fleet")]
    pub(crate) fn fetch_key(&self, model: &str) {
        let _ = self.catalog.model(model);
    }

    fn secret_values(&self) -> Arc<[SecretString]> {
        let granted = self.grantable().into_iter().filter(|&(.., is_secret)| is_secret);
        let granted = granted.map(|(_, value, _)| value.to_string_lossy().as_ref().into());
        self.catalog
            .secrets()
            .into_iter()
            .chain(granted)
            .chain(self.services.secrets.clone())
            .collect()
    }

    fn grantable(&self) -> Vec<(OsString, OsString, bool)> {
        self.catalog.grantable(&self.policy.variables().collect::<BTreeSet<_>>())
    }

    /// A drill and `--simulate` only rehearse, which is not worth an install.
    fn dependencies(&self) -> Option<DependencySource> {
        let App { place, copy, rig, .. } = &self.app;
        let is_rehearsal = rig.is_some() || (self.catalog.is_simulated() && copy.is_none());
        let setup = self.settings.worktree.setup.clone();
        (!is_rehearsal).then(|| DependencySource { project: Some(place.root.clone()), setup })
    }

    pub(crate) fn machine(&self, place: &Place) -> Machine {
        let App { folders, environment, place: project, .. } = &self.app;
        let mut protected =
            vec![folders.config.clone(), folders.data.clone(), project.root.join(".muleteer")];
        protected.extend((place != project).then(|| project.root.clone()));
        let mut private = vec![folders.config.clone(), folders.data.clone()];
        private.extend(folders.claude.iter().map(|claude| claude.join(".credentials.json")));
        private.extend(folders.pi(environment).map(|pi| pi.join("auth.json")));
        Machine {
            sandbox: self.sandbox.clone(),
            environment: shell_environment(&self.catalog, &self.app).into(),
            grantable: self.grantable().into_iter().map(|(name, value, _)| (name, value)).collect(),
            secrets: self.secret_values(),
            private,
            temp: vec![folders.temp.clone(), "/tmp".into()],
            protected,
            // Only a scratch copy has a repository of its own.
            worktrees: if place == project || place.root.join(".git").is_file() {
                folders.worktrees.clone()
            } else {
                place.root.join(".git/muleteer-worktrees")
            },
            dependencies: self.dependencies(),
            home: folders.home.clone(),
            claude: folders.claude.clone(),
        }
    }
}

pub(super) fn shell_environment(catalog: &Catalog, app: &App) -> Vec<(OsString, OsString)> {
    environment::allowed(catalog.shell_environment(&app.environment))
}
