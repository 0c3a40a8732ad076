//! Agent loops behind one trait, and the registry that finds them by name.
//!
//! Internal to Muleteer.

mod builtin;

use std::collections::BTreeMap;
use std::sync::Arc;

use muleteer_config::{Catalog, Environment, Folders, Settings};
use muleteer_core::{Fault, FaultKind, Runner};

/// Every runner, by the name that routes use.
pub struct Registry(BTreeMap<&'static str, Box<dyn Runner>>);

impl Registry {
    /// The runners that Muleteer ships, calling the models of `catalog`.
    pub fn new(
        catalog: Arc<Catalog>,
        settings: &Settings,
        _environment: &Environment,
        _folders: &Folders,
    ) -> Self {
        let builtin: Box<dyn Runner> =
            Box::new(builtin::Builtin::new(catalog, settings.limits.idle_timeout));
        Self(BTreeMap::from([("builtin", builtin)]))
    }

    /// The names that routes may use.
    pub fn profiles(&self) -> Vec<String> {
        self.0.keys().map(|&name| name.to_owned()).collect()
    }

    /// The runner called `name`.
    pub fn find(&self, name: &str) -> Result<&dyn Runner, Fault> {
        self.0.get(name).map(Box::as_ref).ok_or_else(|| {
            Fault::new(FaultKind::Settings, format!("no runner is named `{name}`"))
                .suggest(name, self.0.keys().copied())
        })
    }
}
