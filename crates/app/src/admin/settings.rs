//! Routes, groups, models, health and trust.

mod choices;
mod edit;
mod explain;
mod groups;
mod health;
mod import;
mod models;
mod trust;

use std::sync::Arc;

use muleteer_config::{Catalog, Editor, Environment, Settings};
use muleteer_core::Fault;
use muleteer_routing::{Context, Router};
use muleteer_runners::Registry;

pub use self::choices::ModelChoice;
pub use self::edit::{Edited, GroupEdit};
pub use self::explain::{Explanation, Question};
pub use self::groups::{GroupReport, Readiness, RouteReport};
pub use self::health::{HealthReport, TroubleReport};
pub use self::models::{ModelsReport, ProviderReport};
pub use self::trust::TrustReport;
use crate::App;

impl App {
    pub(crate) fn editor(&self) -> Result<Editor<'_>, Fault> {
        Editor::new(&self.folders, &self.place.root, self.trust_once)
    }

    /// The editor, for a change that only the user may make.
    fn users_editor(&self) -> Result<Editor<'_>, Fault> {
        self.reserve_for_the_user("change the settings")?;
        self.editor()
    }

    pub(crate) fn catalog(&self, settings: &Settings) -> Result<Catalog, Fault> {
        Catalog::new(settings, &self.environment, &self.folders)
    }

    /// A router for no run in particular. `variables` are what its `env` middleware reads.
    fn router(
        &self,
        settings: Settings,
        variables: &Environment,
        context: Context,
    ) -> Result<Router, Fault> {
        let catalog = Arc::new(self.catalog(&settings)?);
        let runners =
            Registry::new(catalog.clone(), &settings, &self.environment, &self.folders).profiles();
        Router::new(settings.into(), catalog, variables, Context { runners, ..context })
    }
}
