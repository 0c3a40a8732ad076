//! The group editor.

use super::SETTINGS_FILE;
use super::tmux::Tmux;
use crate::bed::Bed;

const GROUPS: &str = r#"
[providers.acme.models.plain]
reasoning = false

[providers.keyless]
api = "openai-completions"
base_url = "GATEWAY"
api_key = "env:NO_SUCH_KEY"

[groups.cheap]
routes = [{ model = "acme/small" }, { model = "keyless/mini" }]

[groups.verification]
routes = [{ model = "acme/chat", thinking = "high" }]
"#;

const PROJECT_FILE: &str = ".muleteer/config.toml";

#[test]
fn a_group_is_made_filled_renamed_and_deleted() {
    let bed = Bed::new();
    bed.settings(GROUPS).write(PROJECT_FILE, "[groups.planted]\n");
    let before = bed.read(SETTINGS_FILE);
    let ui = Tmux::open(&bed, &["ui", "groups"]);
    ui.sees("degraded").press("G").shows("groups-untrusted", "› cheap");

    ui.press("n").type_in("cheap").press("Enter").shows("group-name-taken", "already a group");
    ui.press("C-u").type_in("fast").press("Enter").shows("group-empty", "no routes yet");
    ui.press("a").shows("pick-runner", "builtin").press("j Enter").shows("pick-model", "another…");
    ui.press("/").type_in("small").press("Enter Enter").shows("pick-thinking", "medium");
    ui.press("/").type_in("low").press("Enter Enter").sees("› 1  acme/small");
    // It cannot reason, so no level is asked for.
    ui.press("a Enter /").type_in("plain").press("Enter Enter").sees("› 2  acme/plain");
    ui.press("K").sees("› 1  acme/plain").press("Space").sees("disabled");
    ui.press("s j Enter j w C-u 3 Enter").shows("group", "3  ready");
    let added = bed.read(SETTINGS_FILE).replacen(&before, "", 1);
    insta::assert_snapshot!(added.trim(), @r#"
    [groups.fast]
    strategy = "random"
    routes = [
      { model = "acme/plain", enabled = false },
      { runner = "builtin", model = "acme/small", thinking = "low", weight = 3 },
    ]
    "#);

    ui.press("e Enter Enter")
        .sees("medium")
        .press("Enter")
        .loses("acme/small")
        .sees("› 2  acme/chat");
    assert!(bed.read(SETTINGS_FILE).contains(r#"{ model = "acme/chat", weight = 3 }"#));
    ui.press("d").sees("Remove acme/chat?").press("y").loses("acme/chat");
    ui.press("Escape").sees("› fast").press("r C-u").type_in("quick").press("Enter");
    ui.sees("› quick")
        .press("d")
        .shows("group-delete", "Delete `quick`?")
        .press("y")
        .loses("quick");
    assert_eq!(bed.read(SETTINGS_FILE).trim(), before.trim());
}

#[test]
fn a_model_is_named_before_any_provider_is_set_up() {
    let bed = Bed::new();
    let ui = Tmux::open(bed.only_settings(""), &["ui", "groups"]);
    ui.sees("not set").press("Enter a Enter").sees("no model is set up").sees("--simulate");
    ui.press("Enter").type_in("openai/mini slip").press("M-BSpace Enter").sees("medium");
    ui.press("Enter").sees("Saved");
    assert!(bed.read(SETTINGS_FILE).contains(r#"{ model = "openai/mini" }"#));
}

#[test]
fn a_trusted_project_has_a_scope_of_its_own() {
    let bed = Bed::new();
    bed.settings(GROUPS)
        .write(PROJECT_FILE, "[groups.cheap]\nroutes = [{ model = 'acme/chat' }]\n");
    let ui = Tmux::open(&bed, &["ui", "groups", "--trust"]);
    ui.sees("overridden").press("G").shows("groups-trusted", "used instead");
    ui.press("m y").shows("failure", "That did not work").press("Escape").loses("did not work");
    ui.press("g j j m").sees("to the project scope?").press("y").sees("Placed in");
    assert!(bed.read(PROJECT_FILE).contains("[groups.verification]"));
    assert!(!bed.read(SETTINGS_FILE).contains("verification"));

    ui.press("g Enter").sees("for this project only").press("j Enter").sees("no routes yet");
    assert!(bed.read(PROJECT_FILE).contains("[groups.investigation]"));
}

#[test]
fn broken_settings_make_a_list_stale_or_an_error_until_they_are_mended() {
    let bed = Bed::new();
    let ui = Tmux::open(bed.settings(GROUPS), &["ui", "groups"]);
    ui.sees("degraded");
    // Whole or not at all, since an empty file would load.
    bed.write("../broken", "version = 1\n[groups\n");
    std::fs::rename(bed.path("../broken"), bed.path(SETTINGS_FILE)).unwrap();
    ui.sees("stale since 09:00:00: ").sees("degraded");
    ui.press("1").sees("No runs yet").press(":").shows("go-to", "Backups");
    ui.press("/").type_in("groups").press("Enter Enter").sees("error: ").loses("degraded");
    bed.settings(GROUPS);
    ui.sees("degraded").loses("error: ");
}
