//! One try on a stronger route.

use muleteer_sim::{Reply, Request};
use serde_json::json;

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
fn an_agent_that_says_it_is_blocked_is_not_escalated() {
    let blocked = r#"@@say {"status":"blocked","summary":"the upstream file is absent"}@@"#;
    let bed = Bed::new();
    let body = format!("await agent(['DRIVER-ARTIFACTS: a', '{blocked}'])");
    assert_eq!(bed.settings(ESCALATE).run(&body, &[]).json(1)["error"]["kind"], "missing_input");
    assert!(models(&bed).iter().all(|model| model == "small"));
}
