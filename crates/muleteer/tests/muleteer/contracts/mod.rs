//! Steps that are verified on disk: contracts, the code around the model, escalation, watchdogs and ranges.

mod bounds;
mod escalation;
mod files;
mod hooks;
mod limits;
mod ranges;
mod watchdogs;

use serde_json::{Value, json};

/// The directive that makes the simulated model write a file.
fn write(path: &str, content: &str) -> String {
    format!("@@tool write {}@@", json!({"path": path, "content": content}))
}

/// The directive that makes it run a command.
fn bash(command: &str) -> String {
    format!("@@tool bash {}@@", json!({"command": command}))
}

/// A line of a script that runs one step, whose prompt is `lines`.
fn step(lines: &[&str], options: Value) -> String {
    format!("await agent({}, {options})\n", json!(lines.join("\n")))
}

fn message(document: &Value) -> &str {
    document["error"]["message"].as_str().unwrap()
}
