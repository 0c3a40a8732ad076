//! How a contract's hooks and inspection fit around the conversation.

use muleteer_core::{AttemptEvent, Claimed, FaultKind, StepSpec};
use muleteer_sim::Reply;
use serde_json::json;

use crate::bed::{Bed, has, step, write};

#[tokio::test]
async fn an_agent_may_fix_what_it_is_told_is_missing() {
    let bed = Bed::with(|request| match request.turn() {
        1 => Reply::call("write", json!({"path": "a.md", "content": "now"})),
        turn => Reply::call("StructuredOutput", json!({"turn": turn})),
    });
    let (schema, contract) =
        (Some(json!({"type": "object"})), Some(json!({"artifacts": ["a.md"]})));
    assert_eq!(
        bed.run(StepSpec { schema, contract, ..step(&["go"]) }).await,
        Ok(json!({"turn": 2}))
    );
    has(&bed.gateway.requests()[0].system(), "a.md");
}

#[tokio::test]
async fn a_file_from_before_the_step_counts_under_markers_or_once_it_is_rewritten() {
    let bed = Bed::new();
    bed.write("old.md", "old").run(step(&["DRIVER-ARTIFACTS: old.md"])).await.unwrap();
    let is_warning = |event: &AttemptEvent| matches!(event, AttemptEvent::Warning(text) if text.contains("old.md is unchanged"));
    assert!(bed.events().iter().any(is_warning));

    let strict =
        |prompt| StepSpec { contract: Some(json!({"artifacts": ["old.md"]})), ..step(&[prompt]) };
    has(&bed.run(strict("go")).await.unwrap_err().message, "old.md is unchanged");
    bed.run(strict(&write("old.md", "old"))).await.unwrap();
}

#[tokio::test]
async fn a_claim_with_no_fence_is_the_answer_of_a_step_with_a_schema() {
    let bed = Bed::scripted([Reply::text(r#"So I end with {"status": "gap"}, alas."#)]);
    let schema = Some(json!({"type": "object", "required": ["status"]}));
    let answer = bed.run(StepSpec { schema, ..step(&["DRIVER-OWNS: src"]) }).await;
    assert_eq!((answer, bed.gateway.count()), (Ok(json!({"status": "gap"})), 1));
    let Some(AttemptEvent::Inspected(found)) = bed.events().pop() else { panic!("no inspection") };
    assert_eq!(found.claimed(), Claimed::Gap);
}

#[tokio::test]
async fn only_the_agents_own_words_make_a_block_a_missing_input() {
    for (summary, kind) in
        [("too hard", FaultKind::Contract), ("Missing input: a.md", FaultKind::MissingInput)]
    {
        let claim = format!("@@say {}@@", json!({"status": "blocked", "summary": summary}));
        let fault = Bed::new().run(step(&["DRIVER-ARTIFACTS: upstream.md", &claim])).await;
        assert_eq!(fault.unwrap_err().kind, kind, "{summary}");
    }
}

#[tokio::test]
async fn a_checks_output_reaches_the_agent_without_colour_codes() {
    let bed = Bed::new();
    bed.write("check.sh", r"printf '\033[1;31mFAIL\033[0m add\n'; exit 1");
    let contract = Some(json!({"checks": ["sh check.sh"]}));
    bed.run(StepSpec { contract, ..step(&["Fix it"]) }).await.unwrap_err();
    let told = bed.gateway.requests()[1].last_user_text();
    assert!(told.contains("FAIL add") && !told.contains('\x1b'), "{told}");
}

#[tokio::test]
async fn seeds_come_before_the_model_and_projections_after_it() {
    let bed = Bed::new();
    let map = json!({"genres": [{"id": "g", "projections": [{"to": "n.json", "copy": "n"}]}]});
    bed.write("template.md", "template").write("map.json", map.to_string());
    let spec = step(&[
        "DRIVER-SEED: out/a.md <= template.md",
        "DRIVER-SEED: none.md <= absent.md",
        "DRIVER-PROJECT: s.json => genre:g @ map.json",
        r#"@@tool read {"path":"out/a.md"}@@"#,
        &write("s.json", r#"{"n": 5}"#),
    ]);
    bed.run(spec).await.unwrap();
    has(&bed.results()[0], "template");
    assert_eq!(bed.read("n.json"), "5\n");
}

#[tokio::test]
async fn the_projections_of_one_game_are_refused_before_the_model() {
    for rule in [
        json!({"to": "a", "union": ["x"]}),
        json!({"to": "a", "assemble": {"fields": {"p": "@entity:player"}}}),
    ] {
        let bed = Bed::new();
        bed.write("map.json", json!({"genres": [{"id": "g", "projections": [rule]}]}).to_string());
        let result = bed.run(step(&["DRIVER-PROJECT: s.json => genre:g @ map.json"])).await;
        has(&result.unwrap_err().message, "one game project");
        assert_eq!(bed.gateway.count(), 0);
    }
}
