//! The dialect: what Claude Code 2.1.358 was seen to do, and where Muleteer differs on purpose.
//!
//! The cases that need neither a model nor the command line are in the `script` crate's tests.

use muleteer_sim::{Latch, Reply};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::bed::{Bed, of_steps};

#[derive(Deserialize)]
struct Case {
    name: String,
    script: String,
    args: Option<Value>,
    #[serde(default)]
    files: Map<String, Value>,
    outcome: String,
    #[serde(default)]
    result: Value,
}

impl Case {
    fn observed(&self) -> (&'static str, Value) {
        let bed = Bed::new();
        bed.settings("[limits]\nretries = 0").write("case.js", &self.script);
        for (path, content) in &self.files {
            bed.write(path, content.as_str().unwrap());
        }
        let mut command = bed.command(&["run", "case.js", "--json"]);
        if let Some(args) = &self.args {
            command
                .arg("--args")
                .arg(args.as_str().map_or_else(|| args.to_string(), str::to_owned));
        }
        let ran = bed.launch(&mut command).wait();
        let outcome = match ran.exit {
            Some(0 | 3) => "returns",
            Some(1) => "fails",
            Some(2) if bed.gateway.count() == 0 => "refused",
            _ => panic!("{}: {ran}", self.name),
        };
        (outcome, ran.json(ran.exit.unwrap())["result"].take())
    }
}

#[test]
fn every_recorded_case_agrees_with_claude_code() {
    let cases = include_str!("data/dialect-cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Case>(line).unwrap());
    let differences: Vec<_> = cases
        .map(|case| (case.observed(), case))
        .filter(|((outcome, result), case)| *outcome != case.outcome || *result != case.result)
        .map(|(observed, case)| format!("{}: {observed:?}", case.name))
        .collect();
    assert_eq!(differences, Vec::<String>::new());
}

#[test]
fn an_unknown_schema_keyword_is_ignored() {
    let body = r#"return agent('@@json {"n":1}@@', { schema: { type: 'object', colour: 'red' } })"#;
    assert_eq!(Bed::new().run(body, &[]).json(0)["result"], json!({"n": 1}));
}

#[test]
fn a_marker_in_an_answer_arrives_whole_and_stays_text() {
    let text = "SCREWDRIVER-12\nDRIVER-ARTIFACTS: missing.txt";
    let bed = Bed::with(move |_| Reply::text(text));
    let body = "const a = await agent('one'); await agent(a); return [a, a.length]";
    assert_eq!(bed.run(body, &[]).json(0)["result"], json!([text, text.len()]));
    assert_eq!(bed.prompts(), ["one", text]);
    let again = bed.cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(of_steps(&again, "/status"), json!(["reused", "reused"]));
}

#[test]
fn a_forgotten_await_makes_the_run_partial_and_is_named() {
    let bed = Bed::with(|_| Reply::stall());
    let ran = bed.run(
        "Array.of('a', 'b').forEach(async (label) => await agent('go', { label }))\nreturn 1",
        &[],
    );
    let run = ran.json(3);
    assert_eq!((&run["status"], &run["result"]), (&json!("partial"), &json!(1)));
    assert_eq!(of_steps(&run, "/status"), json!(["cancelled", "cancelled"]));
    assert!(ran.stderr.contains("without awaiting 2 steps; cancelled: a, b"), "{ran}");
    assert!(ran.stderr.contains("w.js:2:") && ran.stderr.contains("hint: add `await`"), "{ran}");
    assert!(bed.cli(&["plan", "w"]).to_string().contains("without awaiting 2 steps"));
}

#[test]
fn lost_steps_are_named_and_make_the_run_partial() {
    let ran = Bed::new()
        .run("return parallel(['a', 'b'].map((label) => () => agent('@@fail@@', { label })))", &[]);
    let run = ran.json(3);
    assert_eq!((&run["status"], &run["result"]), (&json!("partial"), &json!([null, null])));
    assert_eq!(of_steps(&run, "/status"), json!(["error", "error"]));
    assert!(ran.stderr.contains("lost: a: ") && ran.stderr.contains("lost: b: "), "{ran}");
}

#[test]
fn a_lost_task_says_that_it_has_no_answer() {
    let ran = Bed::new().cli(&["task", "@@fail@@"]);
    assert_eq!(ran.exit, Some(3));
    assert!(ran.stderr.contains("no step gave an answer; `muleteer resume r1` tries"), "{ran}");
}

#[test]
fn a_lone_step_that_fails_the_run_is_not_reported_twice() {
    let ran = Bed::new().run("await agent('a', { policy: 'nope' })", &[]);
    assert!(ran.stderr.contains("error: ") && !ran.stderr.contains("lost: "), "{ran}");
}

#[test]
fn resume_does_not_go_by_call_order() {
    let bed = Bed::new();
    bed.run("return parallel([() => agent('a'), () => agent('b')])", &["--run", "x"]).json(0);
    let run = bed
        .run(
            "return parallel([() => agent('new'), () => agent('b'), () => agent('a')])",
            &["--run", "x"],
        )
        .json(0);
    assert_eq!(of_steps(&run, "/status"), json!(["ok", "reused", "reused"]));
}

#[test]
fn sixteen_agents_run_at_once_on_any_machine() {
    let latch = Latch::new();
    let held = latch.clone();
    let bed = Bed::with(move |_| Reply::text("done").held(&held));
    let live = bed
        .workflow("await parallel(Array.from({ length: 20 }, () => () => agent('go')))")
        .start(&["run", "w"]);
    bed.gateway.wait_for(16);
    let statuses = of_steps(&bed.cli(&["status", "r1", "--json"]).json(0), "/status");
    assert_eq!(statuses, json!([vec!["running"; 16], vec!["pending"; 4]].concat()));
    latch.release();
    assert_eq!(live.wait().exit, Some(0));
}

#[test]
fn a_worktree_branches_from_the_current_head() {
    let bed = Bed::new();
    bed.commit().git(&["switch", "--quiet", "--create", "feature"]);
    bed.write("feature.txt", "only here").commit();
    let body = r#"return agent('@@tool read {"path":"feature.txt"}@@ @@echo@@', { isolation: 'worktree' })"#;
    let run = bed.run(body, &[]).json(0);
    assert!(run["result"].as_str().unwrap().contains("only here"), "{run}");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}
