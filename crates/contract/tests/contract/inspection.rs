//! Required files, checks, and what the agent says of its own work.

use std::sync::mpsc;
use std::time::Duration;

use muleteer_contract::{Contract, StepFiles};
use muleteer_core::StepSpec;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bed::{Bed, markers};

#[tokio::test]
async fn each_check_passes_what_it_should_and_fails_the_rest() {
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
    for (mut check, good, bad) in cases {
        check["path"] = "FILE".into();
        for (content, misses) in [(Some(good), 0), (bad, 1)] {
            let bed = Bed::new();
            content.map(|content| bed.put("FILE", content));
            let found = bed.inspect(&[&format!("DRIVER-CHECKS: [{check}]")], "").await;
            assert_eq!(found.misses.len(), misses, "{check} on {content:?}");
        }
    }
}

#[tokio::test]
async fn severities_and_policy_decide_what_a_failed_check_does() {
    let (minor, major) =
        (r#"{"kind":"exists","path":"a","severity":"warn"}"#, r#"{"kind":"exists","path":"a"}"#);
    for (check, policy, misses_and_warnings) in [
        (minor, "{}", (0, 1)),
        (major, r#"{"fail":"warn"}"#, (0, 1)),
        (r#"{"kind":"novel"}"#, "{}", (0, 1)),
        (major, "{}", (1, 0)),
        (minor, r#"{"warn":"stop"}"#, (1, 0)),
    ] {
        let (checks, policy) =
            (format!("DRIVER-CHECKS: [{check}]"), format!("DRIVER-POLICY: {policy}"));
        let found = Bed::new().inspect(&[&checks, &policy], "").await;
        assert_eq!(
            (found.misses.len(), found.warnings.len()),
            misses_and_warnings,
            "{check} {policy}"
        );
    }
}

#[tokio::test]
async fn files_must_match_their_schema_and_be_filled_in() {
    let bed = Bed::new();
    bed.put("s.json", r#"{"required": ["n"]}"#);
    let misses = async |content: &str, schema: &str| {
        let schema = format!("DRIVER-SCHEMA: {schema}");
        let lines = ["DRIVER-ARTIFACTS: a.json", "DRIVER-FILL-SENTINEL: <FILL>", &schema];
        bed.put("a.json", content).inspect(&lines, "").await.misses
    };
    assert_eq!(misses(r#"{"n": 1}"#, "s.json").await, [""; 0]);
    assert_eq!(
        misses("{}", "s.json").await,
        ["a.json does not match its schema: \"n\" is a required property"]
    );
    assert_eq!(misses(r#"{"n": "<FILL>"}"#, "s.json").await, ["a.json still contains `<FILL>`"]);
    assert!(misses("{}", "absent.json").await[0].contains("schema is unusable"));
}

#[tokio::test]
async fn a_required_claim_and_the_files_that_it_names_must_be_there() {
    let bed = Bed::new();
    assert_eq!(
        bed.inspect(&["DRIVER-RETURN: required"], "Done.").await.misses,
        ["the final fenced JSON block is missing"]
    );
    assert_eq!(
        bed.inspect(&["DRIVER-RETURN: optional"], r#"{"outputArtifacts":["ghost.md"]}"#)
            .await
            .misses,
        ["ghost.md was reported as written, and does not exist"]
    );
}

#[tokio::test]
async fn an_old_file_is_a_warning_under_markers_and_a_miss_under_the_option() {
    let bed = Bed::new();
    let option =
        StepSpec { contract: Some(json!({"artifacts": ["old.md"]})), ..StepSpec::default() };
    let (loose, strict) =
        (markers(&["DRIVER-ARTIFACTS: old.md"]), Contract::of(&option).unwrap().unwrap());
    let baseline = strict.baseline(&bed.put("old.md", "old").files.bases);
    let remarks = async |contract: &Contract| {
        let found = contract.inspect(&bed, &Value::Null, &baseline).await;
        [found.misses.concat(), found.warnings.concat()]
    };
    let unchanged = "old.md is unchanged: it was there before this step, which did not write it";
    assert_eq!(remarks(&loose).await, ["", unchanged]);
    assert_eq!(remarks(&strict).await, [unchanged, ""]);
    bed.put("old.md", "old");
    assert_eq!(remarks(&strict).await, ["", ""]);
}

#[tokio::test]
async fn no_hook_or_check_reads_on_the_async_thread() {
    let mut bed = Bed::new();
    bed.put("a.json", "{}");
    // Each read waits for an answer from a task, which cannot run while the async thread is blocked.
    let (ask, mut asked) = tokio::sync::mpsc::unbounded_channel();
    let (answer, answers) = mpsc::channel();
    let answers = Mutex::new(answers);
    bed.files = StepFiles::new(bed.files.bases.clone(), move |_| {
        ask.send(()).unwrap();
        answers.lock().recv_timeout(Duration::from_secs(60)).expect("the async thread is blocked");
        Ok(())
    });
    let answering = tokio::spawn(async move {
        let mut reads = 0;
        while asked.recv().await.is_some() {
            reads += 1;
            answer.send(()).unwrap();
        }
        reads
    });

    let contract = markers(&[
        "DRIVER-PREFLIGHT: a.json",
        "DRIVER-SEED: b.json <= a.json",
        "DRIVER-PROJECT: a.json => genre:g @ a.json",
        r#"DRIVER-MERGE: [{"fold": {"from": "a.json", "to": "b.json", "into": "a"}}]"#,
        "DRIVER-ARTIFACTS: b.json",
        "DRIVER-FILL-SENTINEL: <FILL>",
        r#"DRIVER-CHECKS: [{"kind": "json-parses", "path": "b.json"}]"#,
    ]);
    contract.before_model(&bed).await.unwrap();
    contract.preflight(&bed).await.unwrap();
    contract.after_model(&bed).await.unwrap();
    assert_eq!(contract.first_miss(&bed).await, None);
    drop(bed);
    assert_eq!(answering.await.unwrap(), 10);
}
