//! The extension, in the real pi.

mod agents;
mod commands;
mod missions;
mod terminal;

use std::process::Command;

use serde_json::{Value, json};

use crate::bed::Bed;
use crate::mcp::peer::Peer;
use crate::runners::host;

const EXTENSION: &str = "../home/.pi/agent/extensions/muleteer";

/// pi, in RPC mode.
struct Pi(Peer);

/// Installs the extension, and gives pi the model `own/parent` on the bed's gateway.
fn install(bed: &Bed) {
    let provider = json!({
        "baseUrl": bed.gateway.url(), "api": "anthropic-messages", "apiKey": "$ACME_KEY",
        "models": [{ "id": "parent", "reasoning": true }, { "id": "other", "reasoning": true }],
    });
    bed.write(
        "../home/.pi/agent/models.json",
        json!({ "providers": { "own": provider } }).to_string(),
    );
    bed.cli(&["install", "pi", "--json"]).json(0);
    // A loaded machine must not pass for a program that hangs.
    rewrite(bed, "binary.ts", "PATIENCE_MS = 1_000", "PATIENCE_MS = 120_000");
}

fn rewrite(bed: &Bed, file: &str, old: &str, new: &str) {
    let path = format!("{EXTENSION}/{file}");
    assert!(bed.read(&path).contains(old), "{file} has no {old}");
    bed.write(&path, bed.read(&path).replace(old, new));
}

fn pi(bed: &Bed) -> Command {
    let mut pi = host(bed, "pi");
    pi.args(["--offline", "--model", "own/parent", "--thinking", "low"]);
    pi
}

impl Pi {
    fn start(bed: &Bed, flags: &[&str]) -> Self {
        Self(Peer::start(pi(bed).args(["--mode", "rpc"]).args(flags)))
    }

    /// Sends a command, and gives the `data` of its response.
    #[track_caller]
    fn command(&mut self, mut command: Value) -> Value {
        command["id"] = "awaited".into();
        self.0.send(command);
        let response = self.0.receive(|it| it["type"] == "response" && it["id"] == "awaited");
        assert_eq!(response["success"], true, "{response}");
        response["data"].clone()
    }

    fn enter(&mut self, text: &str) {
        self.0.send(json!({ "type": "prompt", "message": text }));
    }

    /// Enters a prompt that must reach the model, and waits for the end of its turn.
    #[track_caller]
    fn converse(&mut self, text: &str) {
        self.enter(text);
        self.event("agent_settled");
    }

    #[track_caller]
    fn event(&mut self, kind: &str) -> Value {
        self.0.receive(|message| message["type"] == kind)
    }

    /// The next request of the extension's to the interface, by `method`.
    #[track_caller]
    fn shown(&mut self, method: &str) -> Value {
        self.0.receive(|it| it["type"] == "extension_ui_request" && it["method"] == method)
    }

    #[track_caller]
    fn notice(&mut self) -> Value {
        self.shown("notify")["message"].clone()
    }

    /// Takes the option that starts with `start` in the next selector, and gives all of its options.
    #[track_caller]
    fn choose(&mut self, start: &str) -> Value {
        let selector = self.shown("select");
        let mut options = selector["options"].as_array().unwrap().iter();
        let option = options.find(|option| option.as_str().unwrap().starts_with(start));
        self.respond(&selector, "value", option.unwrap_or_else(|| panic!("{selector}")).clone());
        selector["options"].clone()
    }

    fn respond(&mut self, request: &Value, field: &str, value: Value) {
        self.0.send(json!({ "type": "extension_ui_response", "id": request["id"], field: value }));
    }
}
