//! Where providers come from: keys in the environment, pi's `models.json`, and the settings.

use serde_json::json;

use super::with_variables;
use crate::bed::{Bed, KEY};

const PI_MODELS: &str = "../home/.pi/agent/models.json";

fn pi_provider(bed: &Bed, api: &str, key: &str) {
    let provider = json!({
        "baseUrl": bed.gateway.url(), "api": api, "apiKey": key,
        "headers": { "X-Team": "team-${TEAM}" }, "models": [{ "id": "m1", "contextWindow": 1.28e5 }],
    });
    bed.only_settings("").write(PI_MODELS, json!({ "providers": { "own": provider } }).to_string());
}

#[test]
fn with_no_settings_a_key_is_found_and_named() {
    let bed = Bed::new();
    pi_provider(&bed, "openai-completions", "unused");
    for (vendor, path) in [
        ("ANTHROPIC", "/v1/messages"),
        ("OPENAI", "/v1/chat/completions"),
        ("OPENROUTER", "/v1/chat/completions"),
    ] {
        let (key, address) = (format!("{vendor}_API_KEY"), format!("{vendor}_BASE_URL"));
        let variables = [(key.as_str(), "made-up-key"), (&address, bed.gateway.url())];
        let ran = with_variables(&bed, &variables, &["task", "Go", "--json"]);
        ran.json(0);
        assert!(ran.stderr.contains(&format!("found {key}")), "{ran}");
        let request = bed.gateway.requests().pop().unwrap();
        assert_eq!((request.path.as_str(), request.key()), (path, Some("made-up-key")));
    }
}

#[test]
fn no_prompt_goes_to_openrouter_in_place_of_an_undefined_provider() {
    let bed = Bed::new();
    bed.only_settings("").workflow("return await agent('Go', { model: 'gww/gpt-5.5' })");
    let variables =
        [("OPENROUTER_API_KEY", "made-up-key"), ("OPENROUTER_BASE_URL", bed.gateway.url())];
    for (line, exit) in [(&["task", "Go", "--model", "gww/gpt-5.5"][..], 2), (&["run", "w"], 1)] {
        let ran = with_variables(&bed, &variables, line);
        assert_eq!(ran.exit, Some(exit), "{ran}");
        assert!(ran.stderr.contains("no provider is named `gww`"), "{ran}");
        assert!(ran.stderr.contains("write `openrouter/openai/gpt-5.5`"), "{ran}");
    }
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn a_task_runs_on_pis_model_with_its_key_command_and_headers() {
    let bed = Bed::new();
    pi_provider(&bed, "openai-completions", "!echo from-$TEAM");
    let ran = with_variables(&bed, &[("TEAM", "blue")], &["task", "Go", "--json"]);
    assert_eq!(ran.json(0)["steps"][0]["route"]["model"], "own/m1");
    let request = bed.gateway.requests().pop().unwrap();
    assert_eq!((request.key(), request.header("x-team")), (Some("from-blue"), Some("team-blue")));
}

#[test]
fn looking_at_routes_runs_no_key_command() {
    let bed = Bed::new();
    let witness = bed.path("ran");
    pi_provider(&bed, "anthropic-messages", &format!("!: > '{}'; echo key", witness.display()));
    bed.only_settings("[groups.g]\nroutes = [{ runner = 'claude', model = 'own/m1' }]");
    super::install(&bed, "claude");
    let programs = bed.path("../bin");
    let variables = [("TEAM", "blue"), ("PATH", programs.to_str().unwrap())];
    for line in [&["route", "explain", "--group", "g", "--json"][..], &["groups", "list", "--json"]]
    {
        with_variables(&bed, &variables, line).json(0);
    }
    assert!(!witness.exists());
}

#[test]
fn a_provider_sends_its_headers_and_its_key_as_it_chose() {
    let bed = Bed::new();
    bed.settings(
        r#"[providers.gate]
        api = "anthropic-messages"
        base_url = "GATEWAY/v1/"
        api_key = "env:ACME_KEY"
        auth = "bearer"
        headers = { X-Plain = "as written", X-Team = "env:TEAM" }"#,
    );
    let task = ["task", "Go", "--model", "gate/m", "--json"];
    assert!(bed.cli(&task).json(2)["error"]["message"].as_str().unwrap().contains("TEAM"));
    with_variables(&bed, &[("TEAM", "blue")], &task).json(0);
    let request = &bed.gateway.requests()[0];
    assert_eq!(
        ["x-plain", "x-team", "authorization", "x-api-key"].map(|name| request.header(name)),
        [Some("as written"), Some("blue"), Some(&format!("Bearer {KEY}")), None]
    );
}
