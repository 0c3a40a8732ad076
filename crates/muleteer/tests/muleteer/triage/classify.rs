use std::fs::File;

use insta::assert_snapshot;
use muleteer_sim::Reply;
use serde_json::json;

use super::{DESTRUCTIVE, PLAIN, STAGED, UNCLEAR, classify, decision};
use crate::bed::Bed;

const TRIAGE: &str = "[smart_routing]\ntriage_timeout = 120\ntriage = \"#triage\"\n\
    [groups.triage]\nroutes = [{ model = \"acme/small\" }, { model = \"acme/chat\" }]";

fn opinion(mode: &str, confidence: f64) -> Reply {
    Reply::text(json!({"mode": mode, "confidence": confidence, "reason": "I say so"}).to_string())
}

#[test]
fn clear_prompts_call_no_model_and_write_nothing() {
    let bed = Bed::new();
    bed.settings(TRIAGE);
    assert_eq!(decision(&bed, PLAIN), json!(["normal", "signals"]));
    assert_eq!(classify(&bed, DESTRUCTIVE)["choices"], json!(["mission", "normal"]));

    bed.write("prompt", STAGED);
    let mut piped = bed.command(&["route", "classify", "-"]);
    piped.stdin(File::open(bed.path("prompt")).unwrap());
    assert_snapshot!(bed.launch(&mut piped).wait(), @r"
    suggest_mission: it looks like work in several stages
    signals: investigate, change, test, document in 4 parts
    [exit 0]
    ");
    assert_eq!(bed.gateway.count(), 0);
    assert!(!bed.path("../home/.local").exists());
    assert_eq!(bed.cli(&["route", "classify", " "]).exit, Some(2));
}

#[test]
fn the_triage_route_is_asked_once_about_an_unclear_prompt_and_gets_no_tools() {
    let bed = Bed::with(|_| opinion("mission", 1.0));
    assert_eq!(decision(bed.settings(TRIAGE), UNCLEAR), json!(["suggest_mission", "triage"]));
    let [request] = &bed.gateway.requests()[..] else { panic!("{:?}", bed.prompts()) };
    assert!(request.prompt().contains(UNCLEAR) && request.tool_names().is_empty());
}

#[test]
fn a_failed_triage_route_gives_way_to_the_next_and_then_to_the_user() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "small" => Reply::overloaded(),
        _ => opinion("normal", 0.9),
    });
    assert_eq!(decision(bed.settings(TRIAGE), UNCLEAR), json!(["normal", "triage"]));

    for (reply, timeout, cause) in [
        (Reply::text("Gladly!"), 120.0, "gave no `mode`"),
        (Reply::stall(), 0.05, "no answer in 50ms"),
    ] {
        let bed = Bed::with(move |_| reply.clone());
        bed.settings(&format!(
            "[smart_routing]\ntriage = \"acme/chat\"\ntriage_timeout = {timeout}"
        ));
        let found = classify(&bed, UNCLEAR);
        assert_eq!(found["choices"], json!(["mission", "normal", "always"]));
        assert!(found["notices"][0].as_str().unwrap().contains(cause), "{found}");
    }
}

#[test]
fn settings_turn_it_off_and_a_wrong_route_is_located() {
    let bed = Bed::new();
    assert_eq!(decision(&bed, UNCLEAR), json!(["suggest_mission", "unclear"]));
    bed.settings("[smart_routing]\nenabled = false");
    assert_eq!(decision(&bed, STAGED), json!(["normal", "disabled"]));

    let ran = bed
        .settings("[smart_routing]\ntriage = \"acne/small\"")
        .cli(&["route", "classify", UNCLEAR]);
    assert_eq!(ran.exit, Some(2));
    assert!(ran.stderr.contains("config.toml:") && ran.stderr.contains("`acme`"), "{ran}");
}

#[test]
fn a_file_adds_a_language() {
    const FILE: &str = "../home/.config/muleteer/languages/de.toml";
    let (bed, prompt) = (Bed::new(), "Lösche die Datenbank");
    bed.write(FILE, "[signals]\ndestructive = [\"lösch* ... datenbank\"]");
    assert_eq!(decision(&bed, prompt), json!(["suggest_mission", "destructive"]));

    let ran =
        bed.write(FILE, "[signals]\nchange = [\"... ab\"]").cli(&["route", "classify", prompt]);
    assert_eq!(ran.exit, Some(2));
    assert!(
        ran.stderr.contains("de.toml:2:") && ran.stderr.contains("start and end with a word"),
        "{ran}"
    );
}
