//! The workflows that can be run by name.

use std::collections::BTreeMap;

use muleteer_config::Library;
use muleteer_core::Fault;
use muleteer_script::{Meta, Workflows};

use crate::App;

impl App {
    /// What each says about itself, or why it does not load.
    pub fn workflows(&self) -> BTreeMap<String, Result<Meta, Fault>> {
        let found = Workflows::of(&self.library()).all().into_iter();
        found.map(|(name, loaded)| (name, loaded.map(|workflow| workflow.meta))).collect()
    }

    pub(crate) fn library(&self) -> Library {
        Library::new(&self.place, self.folders.claude.clone())
    }
}
