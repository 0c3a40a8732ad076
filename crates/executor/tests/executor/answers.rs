//! How a step with a schema delivers its answer.

use muleteer_core::{FaultKind, StepSpec};
use muleteer_sim::Reply;
use serde_json::{Value, json};

use crate::bed::{Bed, KEY, MODELS, has, step};

fn ask_for_n() -> StepSpec {
    let schema =
        json!({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}});
    StepSpec { schema: Some(schema), ..step(&["go"]) }
}

#[tokio::test]
async fn the_first_request_is_small_cached_and_forces_nothing() {
    for model in MODELS {
        let bed = Bed::new();
        bed.execute(bed.attempt_on(model, ask_for_n())).await.result.unwrap();
        let [request] = &bed.gateway.requests()[..] else {
            panic!("a valid delivery needs no further turn")
        };
        assert!(request.size < 6_000, "{}", request.size);
        assert_eq!(request.key(), Some(KEY));
        assert_eq!(request.body["tool_choice"], Value::Null);
        assert_eq!(request.body.to_string().contains("cache_control"), model == "acme/small");
        for tool in ["read", "write", "edit", "bash", "grep", "find", "ls", "StructuredOutput"] {
            assert!(request.tool_names().contains(&tool), "{tool}");
        }
    }
}

#[tokio::test]
async fn an_invalid_delivery_is_explained_and_may_be_corrected() {
    let answers = [json!({"n": "x"}), json!({"n": 7, "extra": 1})];
    let bed = Bed::scripted(answers.map(|answer| Reply::call("StructuredOutput", answer)));
    assert_eq!(bed.run(ask_for_n()).await, Ok(json!({"n": 7, "extra": 1})));
    has(&bed.results()[0], "/n");
}

#[tokio::test]
async fn a_step_fails_at_five_invalid_deliveries_or_after_one_reminder() {
    for (reply, requests) in [
        (Reply::call("StructuredOutput", json!({})), 5),
        (Reply::call_verbatim("StructuredOutput", "[1]"), 5),
        (Reply::text("```json\n{}\n```"), 5),
        (Reply::text("no"), 2),
    ] {
        let bed = Bed::scripted([reply]);
        let fault = bed.run(ask_for_n()).await.unwrap_err();
        assert_eq!((fault.kind, bed.gateway.count()), (FaultKind::Contract, requests));
    }
}

#[tokio::test]
async fn a_fenced_block_stands_in_for_the_tool() {
    let bed = Bed::scripted([Reply::text("Here:\n```json\n{\"n\": 3}\n```")]);
    assert_eq!((bed.run(ask_for_n()).await, bed.gateway.count()), (Ok(json!({"n": 3})), 1));
}

#[tokio::test]
async fn a_conversation_that_holds_its_answer_costs_no_request() {
    let bed = Bed::scripted([Reply::call("StructuredOutput", json!({"n": 3}))]);
    let mut again = bed.attempt(ask_for_n());
    again.state.history = bed.execute(bed.attempt(ask_for_n())).await.history;
    assert_eq!((bed.execute(again).await.result, bed.gateway.count()), (Ok(json!({"n": 3})), 1));
}
