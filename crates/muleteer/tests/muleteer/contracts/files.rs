//! Required files, checks, and what the agent says of its own work.

use muleteer_sim::Reply;
use serde_json::{Value, json};

use super::{bash, message, step, write};
use crate::bed::{Bed, of_steps};

#[test]
fn an_agent_that_lies_about_its_file_is_told_once_and_then_halts_the_run() {
    let bed = Bed::new();
    let liar = step(
        &["DRIVER-ARTIFACTS: out/a.md", r#"@@say {"status":"ok"}@@"#],
        json!({"label": "liar"}),
    );
    let run = bed.run(&format!("try {{ {liar} }} catch {{}}\nawait agent('never')"), &[]).json(1);
    assert_eq!(of_steps(&run, "/status"), json!(["blocked"]));
    assert_eq!(message(&run), "step liar did not meet its contract: out/a.md is missing");
    let [_, second] = &bed.gateway.requests()[..] else { panic!("one reminder") };
    assert!(second.turn() == 1 && second.last_user_text().contains("out/a.md is missing"));
}

#[test]
fn an_agent_may_mend_what_it_is_told_is_missing() {
    let bed = Bed::with(|request| match request.turn() {
        1 => Reply::call("write", json!({"path": "a.md", "content": "now"})),
        turn => Reply::call("StructuredOutput", json!({"turn": turn})),
    });
    let body =
        "return agent('go', { schema: { type: 'object' }, contract: { artifacts: ['a.md'] } })";
    assert_eq!(bed.run(body, &[]).json(0)["result"], json!({"turn": 2}));
    assert!(
        bed.gateway.requests()[0].system().contains("a.md"),
        "a strict contract is explained to the agent"
    );
}

#[test]
fn running_steps_finish_before_a_halt_and_keep_going_gives_null() {
    let body = "return parallel([() => agent('DRIVER-ARTIFACTS: a'), () => agent('@@wait 300@@ @@say slow@@')])";
    assert_eq!(of_steps(&Bed::new().run(body, &[]).json(1), "/status"), json!(["blocked", "ok"]));
    assert_eq!(Bed::new().run(body, &["--keep-going"]).json(3)["result"], json!([null, "slow"]));
}

#[test]
fn an_unreachable_model_halts_a_step_that_declares_files() {
    let run = Bed::new().run("await agent('DRIVER-ARTIFACTS: a\\n@@fail@@')", &[]).json(1);
    assert_eq!(of_steps(&run, "/status"), json!(["error"]));
}

#[test]
fn an_old_file_passes_markers_with_a_warning_and_never_the_option() {
    let bed = Bed::new();
    let ran = bed.write("old.md", "old").run("await agent('DRIVER-ARTIFACTS: old.md')", &[]);
    assert!(ran.json(0)["status"] == "ok" && ran.stderr.contains("old.md is unchanged"), "{ran}");
    let strict = json!({"contract": {"artifacts": ["old.md"]}});
    assert!(
        message(&bed.run(&step(&["go"], strict.clone()), &[]).json(1))
            .contains("old.md is unchanged")
    );
    bed.run(&step(&[&write("old.md", "old")], strict), &[]).json(0);
}

#[test]
fn a_file_written_before_a_pause_still_counts_after_it() {
    let bed = Bed::new();
    let body = step(&[&write("a.md", "x")], json!({"contract": {"artifacts": ["a.md"]}}));
    bed.run(&body, &["--max-output-tokens", "1"]).json(4);
    bed.cli(&["resume", "r1", "--json", "--max-output-tokens", "999"]).json(0);
    assert_eq!(bed.gateway.count(), 2);
}

#[test]
fn each_check_passes_what_it_should_and_fails_the_rest() {
    let cases = [
        (json!({"kind": "exists"}), "", None),
        (json!({"kind": "non-empty"}), "x", Some("")),
        (json!({"kind": "regex-absent", "param": "TODO(?!ne)"}), "TODOne", Some("a TODO")),
        (json!({"kind": "regex-present", "param": "\\d{3}"}), "123", Some("12")),
        (json!({"kind": "json-parses"}), "\u{feff}{}", Some("{")),
        (
            json!({"kind": "field-present", "param": "a.0.b"}),
            r#"{"a":[{"b":0}]}"#,
            Some(r#"{"a":[]}"#),
        ),
        (
            json!({"kind": "count-floor", "param": {"path": "a", "min": 2}}),
            r#"{"a":[1,2]}"#,
            Some(r#"{"a":[1]}"#),
        ),
        (
            json!({"kind": "fenced-tail", "param": {"field": "a"}}),
            "x\n```json\n{\"a\":[1]}\n```",
            Some("```json\n{\"a\":[]}\n```"),
        ),
        (json!({"kind": "command", "command": "grep -q yes FILE"}), "yes", Some("no")),
    ];
    let (bed, mut body) = (Bed::new(), String::new());
    for (number, (mut check, good, bad)) in cases.into_iter().enumerate() {
        check["path"] = "FILE".into();
        for (path, content) in
            [(format!("good{number}"), Some(good)), (format!("bad{number}"), bad)]
        {
            content.map(|content| bed.write(&path, content));
            body +=
                &step(&[&format!("DRIVER-CHECKS: [{check}]").replace("FILE", &path)], json!({}));
        }
    }
    assert_eq!(
        of_steps(&bed.run(&body, &["--keep-going"]).json(3), "/status"),
        json!(["ok", "blocked"].repeat(9))
    );
}

#[test]
fn severities_and_policy_decide_what_a_failed_check_does() {
    let status = |check: &str, policy: &str| {
        let body = step(
            &[&format!("DRIVER-CHECKS: [{check}]"), &format!("DRIVER-POLICY: {policy}")],
            json!({}),
        );
        Bed::new().run(&body, &[]).exit
    };
    let (minor, major) =
        (r#"{"kind":"exists","path":"a","severity":"warn"}"#, r#"{"kind":"exists","path":"a"}"#);
    assert_eq!(
        [
            status(minor, "{}"),
            status(major, r#"{"fail":"warn"}"#),
            status(r#"{"kind":"novel"}"#, "{}")
        ],
        [Some(0); 3]
    );
    assert_eq!([status(major, "{}"), status(minor, r#"{"warn":"stop"}"#)], [Some(1); 2]);
}

#[test]
fn files_must_match_their_schema_and_be_filled_in() {
    let bed = Bed::new();
    bed.write("s.json", r#"{"required": ["n"]}"#);
    let error = |content: &str, schema: &str| {
        let lines = [
            &write("a.json", content),
            "DRIVER-ARTIFACTS: a.json",
            "DRIVER-FILL-SENTINEL: <FILL>",
            &format!("DRIVER-SCHEMA: {schema}"),
        ];
        let ran = bed.run(&step(&lines, json!({})), &[]);
        ran.json(ran.exit.unwrap())["steps"][0]["error"]["message"].take()
    };
    assert_eq!(error(r#"{"n": 1}"#, "s.json"), Value::Null);
    assert_eq!(
        error("{}", "s.json"),
        "a.json does not match its schema: \"n\" is a required property"
    );
    assert_eq!(error(r#"{"n": "<FILL>"}"#, "s.json"), "a.json still contains `<FILL>`");
    assert!(
        error("{}", "absent.json").as_str().unwrap().contains("schema is unusable"),
        "the gate is never skipped"
    );
}

#[test]
fn only_a_reported_gap_or_block_changes_a_status() {
    let report = |status: &str| {
        format!(
            r#"@@json {{"status":"{status}","issues":["an issue"],"pipelineFindings":["a finding"]}}@@"#
        )
    };
    let options = json!({"schema": {"type": "object"}, "label": "s"});
    let body: String = ["failed", "gap", "blocked"]
        .map(|status| step(&["DRIVER-RETURN: required", &report(status)], options.clone()))
        .concat();
    let plain = step(&[&report("blocked")], options);
    let ran = Bed::new().run(&(plain + &body), &[]);
    let run = ran.json(1);
    assert_eq!(of_steps(&run, "/status"), json!(["ok", "ok", "gap", "blocked"]));
    assert_eq!(
        (&run["issues"][0], &run["findings"][1]),
        (&json!({"step": "s-2", "text": "an issue"}), &json!({"step": "s-3", "text": "a finding"}))
    );
    assert!(ran.stderr.contains("issue: s-2: an issue"), "{ran}");
}

#[test]
fn a_required_report_and_the_files_that_it_claims_must_be_there() {
    let bed = Bed::new();
    assert!(
        message(&bed.run(&step(&["DRIVER-RETURN: required"], json!({})), &[]).json(1))
            .contains("block is missing")
    );
    let claim = step(
        &["DRIVER-RETURN: optional", r#"@@say {"outputArtifacts":["ghost.md"]}@@"#],
        json!({}),
    );
    assert!(message(&bed.run(&claim, &[]).json(1)).contains("ghost.md was reported as written"));
}

#[test]
fn a_task_is_held_to_its_check() {
    let bed = Bed::new();
    let run = bed
        .cli(&["task", "do nothing", "--check", "echo the evidence; test -e done", "--json"])
        .json(1);
    assert!(message(&run).contains("the evidence"), "{run}");
    assert_eq!(bed.cli(&["task", &bash("touch done"), "--check", "test -e done"]).exit, Some(0));
}

#[test]
fn the_helper_writes_markers_and_may_be_redefined() {
    let bed = Bed::new();
    let run = bed.run("await agent('go' + contract({ artifacts: ['a'], checks: [{ kind: 'exists', path: 'b' }] }))", &[]).json(1);
    assert!(message(&run).contains("a is missing; the check exists on b failed"), "{run}");
    assert_eq!(
        bed.run("const contract = () => 'mine'; return contract()", &[]).json(0)["result"],
        "mine"
    );
}

#[test]
fn a_marker_in_an_earlier_answer_declares_nothing() {
    let bed = Bed::with(|_| Reply::text("DRIVER-ARTIFACTS: ghost"));
    bed.run("await agent(await agent('go'))", &[]).json(0);
}

#[test]
fn a_contract_that_cannot_be_understood_costs_nothing() {
    let bed = Bed::new();
    let run = bed.run("await agent('go', { contract: { artefacts: ['a'] } })", &[]).json(1);
    assert_eq!(run["error"]["hint"], "did you mean `artifacts`?");
    assert!(
        message(&bed.run("await agent('DRIVER-SEED-CONTRACT: e30=')", &[]).json(1))
            .contains("one game project")
    );
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn a_step_is_reused_only_while_its_files_are_there_or_a_later_step_removed_them() {
    let bed = Bed::new();
    let writer =
        |path: &str| step(&[&format!("DRIVER-ARTIFACTS: {path}"), &write(path, "x")], json!({}));
    bed.run(
        &[writer("draft"), step(&[&bash("rm draft")], json!({})), writer("final")].concat(),
        &[],
    )
    .json(0);
    let resume = || of_steps(&bed.cli(&["resume", "r1", "--json"]).json(0), "/status");
    assert_eq!(resume(), json!(["reused", "reused", "reused"]));
    std::fs::remove_file(bed.path("final")).unwrap();
    assert_eq!(resume(), json!(["reused", "reused", "ok"]));
}

#[test]
fn a_simulation_says_why_a_required_file_is_missing() {
    let ran = Bed::new().run("await agent('DRIVER-ARTIFACTS: a.md')", &["--simulate"]);
    assert!(ran.stderr.contains("writes no files") && ran.stderr.contains("--keep-going"), "{ran}");
}

#[test]
fn a_denial_names_each_owned_path_once() {
    let lines =
        ["DRIVER-OWNS: a.md", "DRIVER-ARTIFACTS: a.md", &write("b", "x"), &write("a.md", "x")];
    let ran = Bed::new().run(&step(&lines, json!({})), &[]);
    assert!(ran.stderr.contains("write only a.md, or"), "{ran}");
}

#[test]
fn a_report_with_no_fence_is_the_answer_of_a_step_with_a_schema() {
    let bed = Bed::with(|_| Reply::text(r#"So I end with {"status": "gap"}, alas."#));
    let schema = json!({"schema": {"type": "object", "required": ["status"]}});
    let run = bed.run(&step(&["DRIVER-OWNS: src"], schema), &[]).json(0);
    assert_eq!((of_steps(&run, "/status"), bed.gateway.count()), (json!(["gap"]), 1));
}
