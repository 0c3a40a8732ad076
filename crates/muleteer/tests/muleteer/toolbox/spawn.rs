//! `spawn`.

use muleteer_sim::{Latch, Reply, Request, directed};
use serde_json::{Value, json};

use super::{calling, has, results};
use crate::bed::{Bed, of_steps};

const GROUPS: &str = r#"
[providers.keyless]
api = "anthropic-messages"
base_url = "GATEWAY"
api_key = "env:UNSET_KEY"

[groups]
chatty.routes = [{ model = "acme/chat" }]
locked.routes = [{ model = "keyless/m" }]
vacant.routes = []
"#;

/// A step whose prompt starts with `Parent` makes `calls` in one turn, and answers with their results.
fn parent(calls: Vec<(&'static str, Value)>) -> impl Fn(&Request) -> Reply + Send + Sync {
    let usual = directed();
    move |request| match (request.prompt().starts_with("Parent"), request.turn()) {
        (true, 0) => Reply::calls(calls.clone()),
        (true, _) => Reply::text(results(request).join("\n")),
        (false, _) => usual(request),
    }
}

fn writing(path: &str) -> String {
    calling(&[("write", json!({ "path": path, "content": "x" }))]) + "@@echo@@"
}

#[test]
fn a_child_has_a_fresh_context_and_its_parents_route_and_cannot_spawn() {
    let prompt = calling(&[("spawn", json!({ "prompt": "Deeper." }))]) + "@@echo@@";
    let call = json!({ "prompt": prompt, "description": "Helper", "thinking": "max" });
    let bed = Bed::with(parent(vec![("Task", call)]));
    bed.settings("[programs.w.roles.lead]\nmodel = 'acme/chat'\nthinking = 'low'");
    let run = bed.run("return agent('Parent', { role: 'lead' })", &[]).json(0);
    assert_eq!(of_steps(&run, "/id"), json!(["parent", "helper"]));
    assert_eq!(of_steps(&run, "/parent"), json!([null, "parent"]));
    let route = json!({ "runner": "builtin", "model": "acme/chat", "thinking": "low" });
    assert_eq!(of_steps(&run, "/route"), json!([route, route]));
    has(run["result"].as_str().unwrap(), "no tool named `spawn`");
    assert_eq!(bed.gateway.requests()[1].prompt(), prompt);
}

#[test]
fn a_group_is_used_inherited_past_or_refused_before_any_child_exists() {
    let call = |group| ("spawn", json!({ "prompt": format!("@@say {group}@@"), "group": group }));
    let bed = Bed::with(parent(["#chatty", "chaty", "locked", "vacant"].map(call).into()));
    let ran = bed.settings(GROUPS).cli(&["task", "Parent", "--json", "--model", "acme/small"]);
    let run = ran.json(0);
    assert_eq!(of_steps(&run, "/route/model"), json!(["acme/small", "acme/chat", "acme/small"]));
    has(&ran.stderr, "did you mean `chatty`?");

    let lines = run["result"].as_str().unwrap().lines().skip(2);
    let errors: Vec<Value> =
        lines.map(|line| serde_json::from_str(&line["error: ".len()..]).unwrap()).collect();
    let fields: Vec<_> =
        errors.iter().map(|it| [&it["kind"], &it["group"], &it["reason"]]).collect();
    assert_eq!(
        json!(fields),
        json!([
            ["unusable-group", "locked", "no-usable-models"],
            ["unusable-group", "vacant", "empty"]
        ])
    );
    let system = bed.latest().system();
    has(&system, "chatty, locked, vacant");
    assert!(!system.contains("acme") && !system.contains("keyless"), "{system}");
}

#[test]
fn children_of_one_turn_run_together() {
    let latch = Latch::new();
    let usual = parent(["One", "Two", "Three"].map(|it| ("Agent", json!({ "prompt": it }))).into());
    let held = latch.clone();
    let bed = Bed::with(move |request| match request.prompt().as_str() {
        "Parent" => usual(request),
        prompt => Reply::text(prompt).held(&held),
    });
    let live = bed.start(&["task", "Parent", "--json"]);
    bed.gateway.wait_for(4);
    latch.release();
    assert_eq!(live.wait().json(0)["result"], "One\nTwo\nThree");
}

#[test]
fn parents_in_every_slot_do_not_deadlock_and_children_count_as_steps() {
    let bed = Bed::with(parent(vec![("spawn", json!({ "prompt": "Child" })); 2]));
    let script = "return parallel([1, 2, 3].map((n) => () => agent('Parent ' + n)))";
    assert_eq!(bed.run(script, &["--concurrency", "1"]).json(0)["totals"]["steps"], 9);
    assert_eq!(bed.run(script, &["--max-steps", "8"]).json(4)["status"], "paused");
}

#[test]
fn a_child_works_in_its_parents_worktree_and_markers_stay_text() {
    let prompt = format!("DRIVER-ARTIFACTS: missing.txt\n{}", writing("a.txt"));
    let bed = Bed::with(parent(vec![("spawn", json!({ "prompt": prompt }))]));
    let run = bed.commit().run("return agent('Parent', { isolation: 'worktree' })", &[]).json(0);
    let worktree = run["steps"][0]["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    assert_eq!(bed.read(&format!("{worktree}/a.txt")), "x");
    assert!(!bed.path("a.txt").exists());
    assert!(bed.prompts().contains(&prompt));
}
