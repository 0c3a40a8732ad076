//! Scripts recorded on Claude Code 2.1.358. Those that need a model run in the binary's tests.

use muleteer_core::FaultKind;
use serde_json::{Value, json};

use crate::bed::Bed;

#[test]
fn every_recorded_case_agrees_with_claude_code() {
    for line in include_str!("data/dialect-cases.jsonl").lines() {
        let case: Value = line.parse().unwrap();
        let bed = Bed::new().file("case.js", case["script"].as_str().unwrap());
        let observed = match bed.load("case.js") {
            Ok(_) => json!(["returns", bed.run_file("case.js").result()]),
            Err(fault) if fault.kind == FaultKind::Script => json!(["refused", null]),
            Err(fault) => panic!("{}: {fault}", case["name"]),
        };
        assert_eq!(observed, json!([case["outcome"], case["result"]]), "{}", case["name"]);
    }
}

#[test]
fn meta_may_join_strings_and_the_body_sees_it() {
    let script =
        "export const meta = { name: 'w', description: 'a' + 'b' }\nreturn meta.description";
    assert_eq!(Bed::new().file("w.js", script).run_file("w.js").result(), "ab");
}
