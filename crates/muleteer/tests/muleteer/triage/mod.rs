//! Smart Routing.

mod auto;
mod classify;
mod memory;

use serde_json::{Value, json};

use crate::bed::Bed;

const PLAIN: &str = "Fix the typo in the README";
const UNCLEAR: &str = "Implement the importer";
const STAGED: &str = "Investigate the zebra crash, fix it, add tests and update the docs";
const DESTRUCTIVE: &str = "Investigate the crash, fix it, add tests and drop the old tables";

fn classify(bed: &Bed, prompt: &str) -> Value {
    bed.cli(&["route", "classify", prompt, "--json"]).json(0)
}

/// The decision, and what decided.
fn decision(bed: &Bed, prompt: &str) -> Value {
    let found = classify(bed, prompt);
    json!([found["decision"], found["decided_by"]])
}

fn record(bed: &Bed, choice: &str, prompt: &str) -> Value {
    bed.cli(&["memory", "record", choice, prompt, "--json"]).json(0)
}

fn rules(bed: &Bed) -> Vec<Value> {
    bed.cli(&["memory", "--json"]).json(0)["rules"].as_array().unwrap().clone()
}
