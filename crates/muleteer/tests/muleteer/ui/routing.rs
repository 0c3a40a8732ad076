//! Models, routing and health.

use std::net::TcpListener;

use muleteer_sim::Reply;

use super::SETTINGS_FILE;
use super::tmux::Tmux;
use crate::bed::Bed;

const ROUTES: &str = r##"
[groups.cheap]
routes = [{ model = "acme/chat" }]

[programs.review.roles.Verify]
model = "#cheap"

[[rollouts]]
program = "review"
percent = 10
model = "acme/chat"
"##;

#[test]
fn a_model_is_found_and_added_to_a_group() {
    let bed = Bed::new();
    let ui = Tmux::open(bed.settings(ROUTES), &["ui", "models"]);
    ui.shows("models", "acme/small").press("r").sees("Found ");
    ui.press("/").type_in("small").press("Enter a").sees("Add acme/small to").press("Enter");
    ui.sees("Added it to `cheap`.");
    let group = bed.cli(&["groups", "show", "cheap", "--json"]).json(0);
    assert_eq!(group["routes"][1]["model"], "acme/small");
}

#[test]
fn a_silent_provider_holds_up_only_its_own_screen() {
    let (bed, provider) = (Bed::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = provider.local_addr().unwrap();
    bed.settings(&format!(
        "[providers.silent]\napi = 'openai-completions'\nbase_url = 'http://{address}'\n"
    ));
    let ui = Tmux::open(&bed, &["ui", "models"]);
    ui.shows("loading", "Loading…").press("6").sees("Every route is healthy");
    ui.press("q").ends_with(0);
}

#[test]
fn routes_are_explained_and_a_setting_is_changed() {
    let bed = Bed::new();
    let ui = Tmux::open(bed.settings(ROUTES), &["ui", "routing"]);
    ui.sees("Verify").press("G").shows("routing", "#cheap, by priority");
    ui.press("p").type_in("reveiw").press("Enter").sees("`review`?").press("q");
    ui.press("l").shows("fallback", "retries");
    let before = bed.read(SETTINGS_FILE);
    ui.press("Enter C-u").type_in("often").press("Enter").sees("cannot be `often`");
    assert_eq!(bed.read(SETTINGS_FILE), before);
    ui.press("C-u 7 Enter").sees("limits.retries is set in");
    assert!(bed.read(SETTINGS_FILE).contains("[limits]\nretries = 7\n"));
    ui.press("Enter C-u Enter").sees("limits.retries has its default");
    assert_eq!(bed.read(SETTINGS_FILE), before);
}

#[test]
fn health_is_shown_as_it_changes_and_is_reset() {
    let bed = Bed::with(|_| Reply::bad_key());
    let ui = Tmux::open(&bed, &["ui", "health"]);
    ui.shows("health-empty", "Every route is healthy");
    assert_eq!(bed.cli(&["task", "anything"]).exit, Some(1));
    ui.shows("health", "next run").press("x").sees("Reset health?").press("y");
    ui.sees("Every route is healthy");
    assert_eq!(bed.cli(&["health"]).stdout, "every route is healthy\n");
}

#[test]
fn smart_routing_is_tried_and_its_rules_are_edited() {
    let prompt = "Investigate the crash, fix it, add tests, and then review the change";
    let bed = Bed::new();
    bed.cli(&["memory", "record", "always", prompt, "--json"]).json(0);
    let ui = Tmux::open(&bed, &["ui", "routing"]);
    ui.press("l l").shows("smart-routing", "triage_timeout");
    ui.press("p").type_in(prompt).press("Enter").sees("auto_mission").press("q");
    ui.press("l").shows("learned", "active").press("Space").sees("Rule 1 is disabled.");
    let decision = || bed.cli(&["route", "classify", prompt, "--json"]).json(0)["decision"].take();
    assert_eq!(decision(), "suggest_mission");
    ui.press("d y").sees("Nothing has been learned");
    ui.press("h Enter").sees("smart_routing.enabled is set in");
    assert_eq!(decision(), "normal");
}
