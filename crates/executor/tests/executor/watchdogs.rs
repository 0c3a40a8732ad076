//! Agents that make no progress, and those that only seem to.

use muleteer_contract::Attempt;
use muleteer_core::{FaultDetail, WatchdogKind, Watchdogs};
use muleteer_sim::Reply;
use serde_json::json;

use crate::bed::{Bed, bash, has, step};

#[tokio::test]
async fn a_repeated_call_is_stopped_only_if_its_result_stays_the_same() {
    let watchdogs = Watchdogs { tool_repeat_limit: 2, ..Watchdogs::default() };
    let repeat = async |bed: &Bed, call: &str| {
        bed.execute(Attempt { watchdogs, ..bed.attempt(step(&[call; 4])) }).await.result
    };
    let bed = Bed::new();
    repeat(&bed, &bash("echo x >> log; cat log")).await.unwrap();
    assert!(!format!("{:?}", bed.events()).contains("stuck"));

    let fault = repeat(&bed, "@@tool ls {}@@").await.unwrap_err();
    assert_eq!(fault.detail, Some(FaultDetail::Watchdog(WatchdogKind::ToolThrash)));
    has(&bed.last_request().last_user_text(), "you seem to be stuck");
}

#[tokio::test]
async fn the_watchdog_hears_thinking_over_chat_completions() {
    let thought = json!({"choices": [{"delta": {"reasoning_content": "again "}}]});
    let bed = Bed::scripted([Reply::raw(format!("data: {thought}\n\n").repeat(50))]);
    let watchdogs = Watchdogs { repeat_limit: 20, ..Watchdogs::default() };
    let outcome =
        bed.execute(Attempt { watchdogs, ..bed.attempt_on("acme/chat", step(&["go"])) }).await;
    assert_eq!(outcome.result.unwrap_err().detail, Some(FaultDetail::Watchdog(WatchdogKind::Loop)));
}
