//! Choosing routes, and the commands that show and edit them.

mod choice;
mod gateway;
mod groups;
mod health;
mod imports;
mod models;
mod providers;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::bed::{Bed, Ran};

const GLOBAL: &str = "../home/.config/muleteer/config.toml";
const PROJECT: &str = ".muleteer/config.toml";

/// Runs `muleteer groups` with the words of `line`.
fn groups(bed: &Bed, line: &str) -> Ran {
    bed.launch(bed.command(&["groups"]).args(line.split(' '))).wait()
}

fn with_variables(bed: &Bed, variables: &[(&str, &str)], arguments: &[&str]) -> Ran {
    bed.launch(bed.command(arguments).envs(variables.iter().copied())).wait()
}

/// Puts a `program` in `../bin` that can only give its version.
fn install(bed: &Bed, program: &str) {
    let path = format!("../bin/{program}");
    bed.write(&path, "#!/bin/sh\necho 99.0.0\n");
    fs::set_permissions(bed.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
}

/// The model of each request so far.
fn asked_models(bed: &Bed) -> Vec<String> {
    bed.gateway.requests().into_iter().map(|request| request.model).collect()
}

/// One field of each element of `list`.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}
