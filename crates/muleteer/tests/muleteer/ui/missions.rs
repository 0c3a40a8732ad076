//! Missions, their profiles, and budgets.

use muleteer_sim::{Reply, Request};
use serde_json::json;

use super::SETTINGS_FILE;
use super::tmux::Tmux;
use crate::bed::{Bed, eventually};

fn team(request: &Request) -> Reply {
    let schema = request.schema().map(|schema| schema.to_string()).unwrap_or_default();
    let answer = if schema.contains("depends_on") {
        json!({"tasks": [{"id": "greet", "role": "implementation", "objective": "Write a greeting",
            "criteria": ["it is polite"], "depends_on": []}]})
    } else if schema.contains("required_fixes") {
        json!({"verdict": "pass", "findings": [], "required_fixes": [], "summary": "It reads well.",
            "criteria": [{"criterion": "it is polite", "status": "satisfied", "evidence": "it says hello"}]})
    } else if request.turn() == 0 {
        return Reply::call("write", json!({"path": "hello.txt", "content": "hello\n"}))
            .usage(9, 9);
    } else {
        json!({"status": "completed", "summary": "Wrote hello.txt.", "evidence": ["it has one line"]})
    };
    Reply::call("StructuredOutput", answer).usage(9, 9)
}

#[test]
fn a_draft_is_run_inspected_and_merged() {
    let bed = Bed::with(team);
    let start = ["mission", "start", "Greet the reader", "--check", "test -f hello.txt"];
    bed.commit().cli(&[&start[..], &["--draft", "--run", "m", "--json"]].concat()).json(4);
    let ui = Tmux::open(&bed, &["ui", "missions"]);
    ui.shows("missions", "planned")
        .press("Enter")
        .sees("waiting")
        .press("t")
        .sees("Run `greet` alone?");
    ui.press("y").sees("m goes on").sees("completed");
    assert_eq!(bed.cli(&["watch", "m"]).exit, Some(0));
    ui.press("g").shows("mission-tasks", "m merge");
    ui.press("l").shows("mission-evidence", "x reject").press("x").sees("rejected");
    ui.press("l").shows("mission-goal", "✓ test -f hello.txt");
    ui.press("l Enter").shows("task-verdict", "It reads well.");
    let packet = bed.cli(&["mission", "packet", "m", "greet", "--json"]).json(0);
    let digest = packet["digest"].as_str().unwrap();
    ui.press("l").sees("Greet the reader").resize(80, 11).shows("task-packet", "more ↓");
    assert!(ui.run(&["capture-pane", "-p"]).contains(digest));
    ui.resize(80, 24).until("a taller frame", |screen| screen.trim_end().lines().count() == 24);
    ui.press("l").shows("task-steps", "[Steps]").press("Enter h h").sees("+hello");

    assert!(!bed.path("hello.txt").exists());
    ui.press("2").sees("m merge").press("m").sees("Apply m?").press("y").sees("✓ applied");
    assert_eq!(bed.read("hello.txt"), "hello\n");
}

#[test]
fn a_profile_is_made_and_deleted() {
    let bed = Bed::new();
    let before = bed.read(SETTINGS_FILE);
    let ui = Tmux::open(&bed, &["ui", "missions"]);
    ui.sees("No missions yet").press("h").shows("budgets", "max_output_tokens");
    ui.press("h n").type_in("strict").press("Enter").sees("once it has a value");
    ui.press("G Enter").type_in(r#"["make test", "make lint"]"#).press("Enter").sees("Saved in");
    ui.press("g").shows("profile", "make test; make lint");
    let added = bed.read(SETTINGS_FILE).replacen(before.trim(), "", 1);
    assert_eq!(added.trim(), "[missions.strict]\nchecks = [\"make test\", \"make lint\"]");
    ui.press("Escape").sees("PROFILE").sees("strict").press("G").shows("profiles", "d delete");
    ui.press("d y").loses("strict");
    assert_eq!(bed.read(SETTINGS_FILE).trim(), before.trim());
}

#[test]
fn a_planner_is_answered_and_its_mission_cancelled() {
    let bed = Bed::with(|request| match request.prompt().contains("in French") {
        true => Reply::stall(),
        false => Reply::call(
            "StructuredOutput",
            json!({"tasks": [{"id": "question", "role": "investigation",
                "objective": "Which language?", "criteria": [], "depends_on": []}]}),
        ),
    });
    bed.commit().cli(&["mission", "start", "Greet the reader", "--run", "m", "--json"]).json(4);
    let ui = Tmux::open(&bed, &["ui", "missions"]);
    ui.sees("question: Which language?").press("r").type_in("in French").press("Enter");
    eventually("the answer to arrive", || (bed.prompts().len() == 2).then_some(()));
    ui.sees("● planning").press("c").sees("Cancel m?").press("y").sees("– cancelled");
    assert_eq!(bed.cli(&["mission", "show", "m", "--json"]).json(0)["state"], "cancelled");
}
