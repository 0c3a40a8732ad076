//! The dashboard, a run and a step.

use muleteer_sim::{Latch, Reply, Request};
use serde_json::json;

use super::steady_journal;
use super::tmux::Tmux;
use crate::bed::{Bed, eventually};

const GROUP: &str = r#"
[groups.fixers]
routes = [{ model = "acme/gone" }, { model = "acme/small" }]
"#;

const WORKFLOW: &str = "
phase('Survey')
await agent('Find the bug', { label: 'find' })
phase('Repair')
log('one bug to fix')
await agent('Fix the bug', { label: 'fix', model: '#fixers' })
await agent('Refuse this', { label: 'changelog' })
return { fixed: 1 }
";

fn model(request: &Request) -> Reply {
    let reply = match (request.prompt().as_str(), request.turn()) {
        _ if request.model == "gone" => return Reply::unknown_model(),
        ("Refuse this", _) => return Reply::bad_request(),
        ("Find the bug", _) => Reply::text("`add` subtracts."),
        (_, 0) => Reply::call("read", json!({ "path": "sum.py" })),
        (_, 1) => Reply::call("read", json!({ "path": ".env" })),
        (_, 2) => Reply::call("write", json!({ "path": "sum.py", "content": source('+') })),
        _ => Reply::text("It adds now."),
    };
    reply.usage(1200, 30)
}

fn source(operator: char) -> String {
    format!("{}def add(a, b):\n    return a {operator} b\n", "# a comment\n".repeat(7))
}

#[test]
fn every_screen_of_a_run() {
    let bed = Bed::with(model);
    bed.settings(GROUP).write("sum.py", source('-')).write(".env", "A=1\n");
    let ui = Tmux::open(&bed, &["ui"]);
    ui.shows("dashboard-empty", "No runs yet");
    assert!(!bed.path("../home/.local").exists(), "looking creates nothing");

    bed.cli(&["task", "Find the bug", "--json"]).json(0);
    bed.run(WORKFLOW, &["--run", "repair"]).json(3);
    steady_journal(&bed);
    ui.sees("partial").press("g").shows("dashboard", "› repair");
    ui.press("?").shows("help", "Everywhere").press("q").loses("Everywhere");
    ui.press("Enter").shows("run-steps", "changelog");
    ui.press("l").shows("run-timeline", "ended well");
    ui.press("Right").shows("run-cost", "By route");
    ui.press("Tab").shows("run-log", "one bug to fix");
    ui.press("l").shows("run-result", "\"fixed\": 1");
    ui.press("l").shows("run-files", "checkout");
    ui.press("l").shows("run-diff", "+    return a + b");
    ui.press("l j Enter").shows("step-transcript", "Fix the bug");
    ui.sees("more lines").press("e").sees("shorten tools").loses("more lines");
    ui.press("/").type_in("ADDS NOW").press("Enter").sees("It adds now.");
    ui.press("l").shows("step-attempts", "Attempt 2");
    ui.press("l").shows("step-denials", "✗ read");
    ui.press("l").shows("step-diff", "+    return a + b");
    ui.press("l").shows("step-answer", "[Answer]");
    ui.press("1 /").type_in("task").press("Enter").sees("› r1").loses("repair");
    ui.press("/").type_in("zebra").shows("search-without-match", "Nothing matches `zebra`");
    ui.press("Escape").sees("repair").press("q").ends_with(0);
}

#[test]
fn a_run_of_another_project_is_followed_stopped_and_resumed() {
    let (first, second) = (Latch::new(), Latch::new());
    let latches = [first.clone(), second.clone()];
    let bed = Bed::with(move |request| match request.turn() {
        _ if request.prompt() == "quick" => Reply::text("at once"),
        0 => Reply::call("ls", json!({ "path": "." })).held(&latches[0]),
        _ => Reply::text("the last word").held(&latches[1]),
    });
    // This project has a run of the same name, which must be left alone.
    bed.cli(&["task", "quick", "--run", "job", "--json"]).json(0);
    bed.write("../other/landmark.txt", "");
    let elsewhere =
        |arguments: &[&str]| bed.launch(bed.command(arguments).current_dir(bed.path("../other")));
    let run = elsewhere(&["task", "slow", "--run", "job", "--json"]);
    eventually("the run to ask", || (bed.prompts().len() == 2).then_some(()));

    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("1 agent at work").press("Enter Enter").sees("prompt slow").sees("following");
    first.release();
    ui.sees("result landmark.txt");

    ui.press("s").sees("Stop job?").press("Enter n").loses("Stop job?").sees("● running");
    ui.press("s y").sees("Stopped job.");
    assert_eq!(run.wait().json(130)["status"], "interrupted");

    ui.sees("cancelled").press("r").sees("Resume job?").press("y").sees("Resumed job");
    ui.press("q").ends_with(0);
    second.release();
    assert_eq!(elsewhere(&["watch", "job"]).wait().exit, Some(0));
    assert_eq!(elsewhere(&["status", "job", "--json"]).wait().json(0)["result"], "the last word");
    assert_eq!(bed.cli(&["status", "job", "--json"]).json(0)["result"], "at once");
}

#[test]
fn a_run_that_is_out_of_budget_is_resumed_with_more() {
    let bed = Bed::with(|_| Reply::text("done").usage(10, 1000));
    bed.run("await agent('a'); await agent('b')", &["--max-cost", "0.5"]).json(4);
    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("paused").press("r").shows("resume-with-more", "Raise the limit on cost");
    ui.press("Enter").type_in("lots").press("Enter").sees("`lots` is not a number");
    ui.press("C-u").type_in("$5").press("Enter").sees("✓ ok");
    assert_eq!(bed.prompts(), ["a", "b"]);
}

#[test]
fn a_run_that_is_killed_shows_as_interrupted() {
    let bed = Bed::with(|_| Reply::stall());
    let run = bed.start(&["task", "slow"]);
    let ui = Tmux::open(&bed, &["ui"]);
    ui.sees("1 agent at work");
    drop(run);
    ui.sees("– interrupted");
}
