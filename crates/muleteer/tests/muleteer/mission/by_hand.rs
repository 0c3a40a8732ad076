//! Drafts, and what the user does to a mission.

use muleteer_sim::Latch;
use serde_json::json;

use super::*;

#[test]
fn a_draft_is_edited_and_run_task_by_task() {
    let bed =
        project(json!([investigation("look"), tested("add", "false", ""), task("spare", "", "")]));
    bed.start_mission(&["--draft"]).json(4);
    let refusal = |verb, rest: &[&str]| bed.mission(verb, rest).json(2)["error"]["message"].clone();

    bed.mission("edit", &["spare", "--criterion", ""]).json(0);
    bed.mission("edit", &["spare", "--remove"]).json(0);
    let objective = format!("Mend add\nFirst: {FIX_ADD}");
    bed.mission("edit", &["add", "--objective", &objective, "--depends-on", "look"]).json(0);
    bed.mission("add", &[&format!("Mend it too\nFirst: {FIX_MUL}")]).json(0);
    assert_says(&refusal("edit", &["look", "--depends-on", "add"]), "a cycle");

    bed.mission("run", &["look"]).json(4);
    assert_eq!(bed.mission("packet", &["add"]).json(0)["evidence"], json!(["e1"]));
    bed.mission("accept", &["e1"]).json(0);
    assert_eq!(bed.shown("evidence", &["state", "accepted_by"]), json!([["accepted", "user"]]));
    assert_eq!(bed.shown("evidence", &["route"])[0][0]["model"], "acme/small");
    bed.mission("reject", &["e1"]).json(0);
    bed.mission("run", &["add"]).json(4);
    let packet = bed.mission("packet", &["add"]).json(0);
    assert_eq!(packet["evidence"], json!([]));
    assert_eq!(packet["text"], bed.asked(&Agent::Worker("add".into()))[0].prompt());
    assert_eq!(packet["digest"].as_str().unwrap().len(), 64);
    insta::assert_snapshot!(bed.cli(&["mission", "show", "m"]));

    bed.mission("run", &[]).json(0);
    assert_eq!(bed.asked(&Agent::Planner).len(), 1);
}

#[test]
fn a_cancelled_mission_stops_for_good() {
    let never = Latch::new();
    let bed = project_with(honest_plan(), move |agent, _, reply| match agent {
        Agent::Planner => reply,
        _ => reply.held(&never),
    });
    let live = bed.start(&START);
    bed.gateway.wait_for(3);
    assert_says(&bed.mission("add", &["More"]).json(2)["error"]["message"], "already running");

    assert_eq!(bed.mission("cancel", &[]).json(0)["state"], "cancelled");
    live.wait().json(130);
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
    assert_says(&bed.cli(&["resume", "m", "--json"]).json(2)["error"]["message"], "cancelled");
}

#[test]
fn a_run_that_is_a_mission_keeps_its_goal() {
    let bed = project(honest_plan());
    bed.start_unchecked(&["--draft"]).json(4);
    for other in [&["mission", "start"][..], &["task"]] {
        let ran = bed.cli(&[other, &["Something else", "--run", "m", "--json"]].concat());
        assert_says(&ran.json(2)["error"]["message"], "a mission with another goal");
    }
    assert_eq!(bed.start_unchecked(&["--draft", "--fresh"]).json(4)["branch"], "muleteer/m-2");
}

#[test]
fn a_token_in_a_task_reaches_its_worker_after_an_edit_and_is_not_stored() {
    let bed = project(idle_plan());
    let token = format!("ghp_{}", "a1B2".repeat(9));
    bed.start_unchecked(&["--draft"]).json(4);
    bed.mission("add", &[&format!("Sign in with {token}"), "--id", "sign"]).json(0);
    bed.mission("edit", &["sign", "--criterion", "sign is right"]).json(0);
    bed.mission("run", &[]).json(0);
    assert!(bed.asked(&Agent::Worker("sign".into()))[0].prompt().contains(&token));
    crate::text::assert_is_not_stored(&bed, &token);
}

#[test]
fn a_complete_mission_starts_afresh_once_others_have_changed_the_project() {
    let bed = project(honest_plan());
    bed.start_mission(&[]).json(0);
    bed.mission("apply", &[]).json(0);
    assert_eq!(bed.start_mission(&[]).json(0)["started_afresh"], json!(null));

    bed.write("add.sh", "add() { echo 1; }\n").commit();
    let again = bed.start_mission(&[]).json(0);
    assert_says(&again["started_afresh"], "since it ended: add.sh");
    assert_eq!(again["branch"], "muleteer/m-2");
    assert!(bed.git(&["show", "muleteer/m-2:add.sh"]).contains("$1 + $2"));
}

#[test]
fn read_only_folders_do_not_stop_a_mission() {
    let work = "mkdir new a.local; echo 1 > new/a; echo 2 > a.local/b; chmod 555 new a.local";
    let bed = project(json!([task("add", work, "")]));
    bed.start_unchecked(&[]).json(0);
    assert_eq!(bed.on_branch("new/a"), "1\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}
