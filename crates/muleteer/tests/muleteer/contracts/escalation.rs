//! One try on a stronger route.

use muleteer_sim::{Reply, Request};
use serde_json::json;

use super::message;
use crate::bed::{Bed, of_steps};

pub(super) const ESCALATE: &str = "[programs.w]\nescalate = 'acme/chat'";

/// Only the model called `chat` does the work.
fn weak_and_strong(request: &Request) -> Reply {
    match (request.model.as_str(), request.turn()) {
        ("chat", 0) => Reply::call("write", json!({"path": "a", "content": "x"})),
        _ => Reply::text("All done."),
    }
}

fn models(bed: &Bed) -> Vec<String> {
    bed.gateway.requests().into_iter().map(|request| request.model).collect()
}

#[test]
fn a_missed_contract_is_escalated_with_its_evidence() {
    let bed = Bed::with(weak_and_strong);
    let run = bed
        .settings(ESCALATE)
        .run("await agent('DRIVER-ARTIFACTS: a')", &["--model", "acme/small"])
        .json(0);
    assert_eq!(models(&bed), ["small", "small", "chat", "chat"]);
    assert_eq!(of_steps(&run, "/attempts/0/fault/kind"), json!(["contract"]));
    assert_eq!(of_steps(&run, "/attempts/1/decided_by"), json!(["escalate"]));
    let prompt = &bed.prompts()[2];
    assert!(
        prompt.starts_with("DRIVER-ARTIFACTS: a")
            && prompt.contains("Failure class: contract\nEvidence: a is missing"),
        "{prompt}"
    );
}

#[test]
fn a_step_is_escalated_only_once() {
    let bed = Bed::new();
    let run = bed.settings(ESCALATE).run("await agent('DRIVER-ARTIFACTS: a')", &[]).json(1);
    assert_eq!(
        (models(&bed), of_steps(&run, "/status")),
        (["small", "small", "chat", "chat"].map(String::from).to_vec(), json!(["blocked"]))
    );
}

#[test]
fn an_answer_that_never_fits_its_schema_is_escalated_too() {
    let bed = Bed::with(|request| {
        if request.model == "chat" {
            Reply::call("StructuredOutput", json!({}))
        } else {
            Reply::text("no")
        }
    });
    assert_eq!(
        bed.settings(ESCALATE)
            .run("return agent('go', { schema: { type: 'object' } })", &[])
            .json(0)["result"],
        json!({})
    );
}

#[test]
fn no_escalate_and_missing_input_are_final() {
    let blocked = r#"@@say {"status":"blocked","summary":"the upstream file is absent"}@@"#;
    for (prompt, kind) in [("DRIVER-NO-ESCALATE", "contract"), (blocked, "missing_input")] {
        let bed = Bed::new();
        let run = bed
            .settings(ESCALATE)
            .run(&format!("await agent(['DRIVER-ARTIFACTS: a', '{prompt}'])"), &[])
            .json(1);
        assert!(
            run["error"]["kind"] == kind && !models(&bed).contains(&"chat".to_owned()),
            "{run}"
        );
    }
}

#[test]
fn an_escalation_that_cannot_be_reached_keeps_the_first_fault() {
    let bed = Bed::with(|request| {
        if request.model == "chat" { Reply::bad_request() } else { Reply::text("Done.") }
    });
    let run = bed.settings(ESCALATE).run("await agent('DRIVER-ARTIFACTS: a')", &[]).json(1);
    assert!(message(&run).contains("a is missing; and then the escalation failed"), "{run}");
}

#[test]
fn a_resume_carries_on_with_the_escalation() {
    for limit in ["40", "60"] {
        let bed = Bed::with(weak_and_strong);
        bed.settings(ESCALATE)
            .run("await agent('DRIVER-ARTIFACTS: a')", &["--max-output-tokens", limit])
            .json(4);
        bed.cli(&["resume", "r1", "--json", "--max-output-tokens", "999"]).json(0);
        assert_eq!(models(&bed), ["small", "small", "chat", "chat"]);
    }
}

#[test]
fn with_handoff_off_a_half_done_step_waits_for_review() {
    let bed = Bed::with(|request| match (request.model.as_str(), request.turn()) {
        ("small", 0) => Reply::call("ls", json!({})),
        ("small", _) => Reply::overloaded(),
        _ => Reply::text("taken over"),
    });
    bed.settings("[programs.w]\nhandoff = false\n[groups.g]\nroutes = [{ model = 'acme/small' }, { model = 'acme/chat' }]");
    let run = bed.run("return agent('go')", &["--group", "g"]).json(4);
    assert!(
        message(&run).contains("`handoff` is off") && models(&bed) == ["small", "small"],
        "{run}"
    );
    assert_eq!(bed.cli(&["resume", "r1"]).stdout, "taken over\n");
}
