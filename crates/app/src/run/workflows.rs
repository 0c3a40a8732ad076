//! The workflows that can be run by name.

use std::collections::BTreeMap;

use muleteer_core::Fault;
use muleteer_script::{Meta, Workflows};

use crate::App;

/// The `meta` of each workflow by its name, or why the workflow does not load.
pub fn list(app: &App) -> BTreeMap<String, Result<Meta, Fault>> {
    let found = Workflows::of(&app.library()).all().into_iter();
    found.map(|(name, loaded)| (name, loaded.map(|workflow| workflow.meta))).collect()
}
