//! The workflows in `examples/`.

use std::fs;

use muleteer_sim::{Reply, Request, directed, workflow_host};
use serde_json::{Value, json};

use crate::bed::{Bed, KEY, of_steps};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn examples() -> Vec<String> {
    let entries = fs::read_dir(format!("{ROOT}/examples")).unwrap();
    let names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    assert!(names.iter().any(|name| name == "review.js"));
    names
}

/// A repository that holds `example`.
fn bed_for(example: &str, model: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Bed {
    let bed = Bed::with(model);
    bed.write(example, fs::read(format!("{ROOT}/examples/{example}")).unwrap()).commit();
    bed
}

/// The result of `example` when `answer` overrules the sample answer to some prompts.
fn result_with(
    example: &str,
    flags: &[&str],
    exit: i32,
    answer: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static,
) -> String {
    let usual = directed();
    let model =
        move |request: &Request| answer(&request.prompt()).unwrap_or_else(|| usual(request));
    let run =
        bed_for(example, model).cli(&[&["run", example, "--json"], flags].concat()).json(exit);
    run["result"].as_str().unwrap().to_owned()
}

fn deliver(value: Value) -> Option<Reply> {
    Some(Reply::call("StructuredOutput", value))
}

#[test]
fn each_runs_as_planned_and_gives_the_same_result_in_claude_code() {
    // The steps of companion.js must write files, which the model here does not.
    for example in examples().into_iter().filter(|name| name != "companion.js") {
        let bed = bed_for(&example, workflow_host(example.clone(), directed()));
        let plan = bed.cli(&["plan", &example, "--json"]).json(0);
        let run = bed.cli(&["run", &example, "--json"]).json(0);
        let labels = [&plan, &run].map(|document| {
            let mut labels = of_steps(document, "/label").as_array().unwrap().clone();
            labels.sort_by_key(Value::to_string);
            labels
        });
        assert_eq!(labels[0], labels[1], "{example}");
        assert_eq!(bed.git(&["status", "--porcelain"]), "", "{example}");

        let mut claude = bed.sealed(format!("{ROOT}/.tools/bin/claude"));
        claude.args(["-p", "Go.", "--permission-mode", "dontAsk", "--allowedTools", "Workflow"]);
        claude.env("ANTHROPIC_BASE_URL", bed.gateway.url()).env("ANTHROPIC_API_KEY", KEY);
        claude.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("DISABLE_AUTOUPDATER", "1");
        let ran = bed.launch(&mut claude).wait();
        assert!(ran.stdout.contains(&run["result"].to_string()), "{example}: {ran}");
    }
}

#[test]
fn the_first_command_of_the_readme_needs_no_settings() {
    let bed = bed_for("review.js", directed());
    let run = bed.only_settings("").cli(&["run", "review.js", "--simulate", "--json"]).json(0);
    assert_eq!((&run["simulated"], bed.gateway.count()), (&json!(true), 0));
    assert!(run["result"].as_str().unwrap().contains("2 confirmed"), "{run}");
}

#[test]
fn each_takes_text_or_fields_as_args() {
    let fields = [
        ("review", "target"),
        ("fix-tests", "command"),
        ("implement", "task"),
        ("audit", "concern"),
    ];
    for (example, field) in fields {
        let script = format!("{ROOT}/examples/{example}.js");
        for args in [["--args", "zebra"], ["--arg", &format!("{field}=zebra")]] {
            let plan = Bed::new().cli(&[&["plan", &script, "--json"], &args[..]].concat()).json(0);
            assert!(plan["steps"][0]["prompt"].as_str().unwrap().contains("zebra"), "{plan}");
        }
    }
}

#[test]
fn review_confirms_nothing_that_was_refuted_or_left_unchecked() {
    let result = result_with("review.js", &[], 3, |prompt| {
        if prompt.contains("untrusted input") {
            Some(Reply::bad_request())
        } else if !prompt.contains("Trace the scenario") {
            None
        } else if prompt.contains("title 1") {
            deliver(json!({ "refuted": true, "evidence": "it is guarded" }))
        } else {
            Some(Reply::bad_request())
        }
    });
    for expected in
        ["0 confirmed, 1 refuted, 1 unverified", "it is guarded", "Not reviewed\n\n- security"]
    {
        assert!(result.contains(expected), "{result}");
    }
}

#[test]
fn fix_tests_goes_on_until_the_command_passes_or_the_rounds_are_spent() {
    for (rounds, verdict, fixes) in [("rounds=5", "passes", 2), ("rounds=1", "still fails", 1)] {
        let exits = std::sync::Mutex::new(vec![0, 1, 1]);
        let flags = ["--arg", "command=make", "--arg", rounds];
        let result = result_with("fix-tests.js", &flags, 0, move |prompt| {
            prompt.strip_prefix("Run this command: make")?;
            let exit = exits.lock().unwrap().pop();
            deliver(json!({ "command": "make", "exitCode": exit, "failures": [] }))
        });
        assert!(result.starts_with(&format!("# `make` {verdict}\n")), "{result}");
        assert_eq!(result.matches("sample summary").count(), fixes, "{result}");
    }
}

#[test]
fn implement_and_audit_name_what_a_lost_step_left_undone() {
    for (example, lost, expected) in [
        ("implement.js", "Your part: sample brief 2", "## Not built\n\n- **sample name 2**"),
        ("implement.js", "Merge them all", "# The parts were not merged"),
        ("audit.js", "Audit sample paths 1", "## Not audited\n\n- sample paths 1"),
        ("audit.js", "claims the following", "**Unconfirmed: sample title 1**"),
    ] {
        let result = result_with(example, &[], 3, move |prompt| {
            prompt.contains(lost).then(Reply::bad_request)
        });
        assert!(result.contains(expected), "{result}");
    }
}
