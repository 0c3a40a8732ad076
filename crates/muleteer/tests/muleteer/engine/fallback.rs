//! Retries, and a step's way from one route to the next.

use muleteer_sim::Reply;
use serde_json::json;

use super::{attempts, bash};
use crate::bed::Bed;

#[test]
fn a_conversation_crosses_protocols_and_no_tool_call_runs_twice() {
    for (first, second) in [("small", "chat"), ("chat", "small")] {
        let bed = Bed::with(move |request| match (request.turn(), request.model == first) {
            (0, _) => bash("echo one >> log; echo seen").thinking("a private thought"),
            (1, true) => bash("echo half >> log").cut(),
            (1, false) => bash("echo two >> log"),
            _ => Reply::text("done"),
        });
        bed.settings(&format!(
            "[groups.g]\nroutes = [{{ model = 'acme/{first}' }}, {{ model = 'acme/{second}' }}]"
        ));
        let document = bed.cli(&["task", "work", "--json", "--group", "g"]).json(0);
        assert_eq!(
            attempts(&document["steps"][0]),
            json!([[format!("acme/{first}"), "cut_stream"], [format!("acme/{second}"), null]])
        );
        assert_eq!(bed.read("log"), "one\ntwo\n");
        let handoff = &bed.gateway.requests()[2];
        assert_eq!(handoff.tool_results()[0].text.trim(), "seen");
        assert!(!handoff.body.to_string().contains("a private thought"));
    }
}

#[test]
fn a_step_is_retried_as_the_settings_say_and_then_gives_null() {
    let overloaded = || Reply::overloaded().retry_after(0);
    for (settings, reply, kind, requests) in [
        ("", overloaded(), "overloaded", 4),
        ("[limits]\nretries = 0", overloaded(), "overloaded", 1),
        ("", Reply::context_overflow(), "context_overflow", 1),
    ] {
        let bed = Bed::with(move |_| reply.clone());
        let document = bed.settings(settings).run("return [await agent('a')]", &[]).json(3);
        assert_eq!(document["result"], json!([null]));
        assert_eq!(document["steps"][0]["error"]["kind"], kind);
        assert_eq!(bed.gateway.count(), requests);
    }
}
