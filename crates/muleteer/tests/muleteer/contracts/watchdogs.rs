//! Agents that get nowhere, on every runner.

use std::io::Write as _;
use std::net::TcpListener;
use std::time::Duration;

use muleteer_sim::{Reply, Request};
use serde_json::json;

use super::escalation::ESCALATE;
use super::message;
use crate::bed::{Bed, Ran};

const RUNNERS: [&str; 3] = ["builtin", "claude", "pi"];

fn task(bed: &Bed, prompt: &str, runner: &str) -> Ran {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/bin:", env!("PATH"));
    bed.launch(bed.command(&["task", prompt, "--json", "--runner", runner]).env("PATH", path))
        .wait()
}

/// One event for each piece, and then the stream closes.
fn streamed(kind: &str, pieces: impl Iterator<Item = String>) -> Reply {
    let start = json!({"id": "m", "type": "message", "role": "assistant", "model": "small", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}});
    let opening = [
        json!({"type": "message_start", "message": start}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": kind, kind: ""}}),
    ];
    let deltas = pieces.map(|piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": format!("{kind}_delta"), kind: piece}}));
    let events = opening
        .into_iter()
        .chain(deltas)
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    Reply::raw(events.collect::<String>()).kept_open()
}

/// Each runner is stopped, is told so once, and is then stopped for good.
fn stops(model: fn(&Request) -> Reply, limits: &str, class: &str) {
    for runner in RUNNERS {
        let bed = Bed::with(model);
        let run = task(bed.settings(&format!("[limits]\n{limits}")), "go", runner).json(1);
        assert!(
            run["error"]["kind"] == "watchdog" && message(&run).starts_with(class),
            "{runner}: {run}"
        );
        assert!(bed.cli(&["logs", "r1"]).stdout.contains("you seem to be stuck"), "{runner}");
    }
}

#[test]
fn a_silent_stall_is_stopped() {
    stops(|_| Reply::stall(), "stall_timeout = 1", "stall: ");
}

#[test]
fn a_token_loop_is_stopped() {
    stops(
        |_| streamed("thinking", std::iter::repeat_n("again ".to_owned(), 50)),
        "repeat_limit = 20",
        "loop: ",
    );
}

#[test]
fn a_repeated_tool_call_is_stopped() {
    let same_call = |request: &Request| {
        Reply::call(
            *request.tool_names().iter().find(|name| name.ends_with("ls")).unwrap(),
            json!({}),
        )
    };
    stops(same_call, "tool_repeat_limit = 2", "tool-thrash: ");
}

#[test]
fn a_step_has_only_so_much_time() {
    for runner in RUNNERS {
        let bed = Bed::with(|_| Reply::stall());
        let run = task(bed.settings("[limits]\nstep_timeout = 1"), "go", runner).json(1);
        assert!(message(&run).starts_with("timeout: "), "{runner}: {run}");
    }
}

#[test]
fn a_step_that_a_watchdog_stopped_can_be_saved_by_escalation() {
    let bed = Bed::with(|request| {
        if request.model == "chat" { Reply::text("saved") } else { Reply::call("ls", json!({})) }
    });
    let run = bed.settings(ESCALATE).run("return agent('go')", &[]).json(0);
    assert_eq!((&run["result"], &run["steps"][0]["status"]), (&json!("saved"), &json!("ok")));
    assert!(bed.prompts().last().unwrap().contains("Failure class: tool-thrash"));
}

#[test]
fn a_model_that_thinks_for_longer_than_the_stall_limit_is_spared() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let bed = Bed::new();
    bed.only_settings(&format!(
        "[providers.slow]\napi = 'openai-completions'\nbase_url = 'http://{}'\napi_key = 'env:ACME_KEY'
        [programs.default]\nmodel = 'slow/thinker'\n[limits]\nstall_timeout = 3",
        listener.local_addr().unwrap()
    ));
    // It serves one request, so an agent that is stopped and asked again gets no answer.
    let model = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        drop(listener);
        // A client takes a reply that comes before its request for an error.
        stream.peek(&mut [0])?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")?;
        let thoughts = (0..40).map(|n| json!({"delta": {"reasoning_content": format!("{n}? ")}}));
        for choice in thoughts.chain([json!({"delta": {"content": "41"}, "finish_reason": "stop"})])
        {
            std::thread::sleep(Duration::from_millis(100));
            write!(stream, "data: {}\n\n", json!({"choices": [choice]}))?;
        }
        stream.write_all(b"data: [DONE]\n\n")?;
        stream.shutdown(std::net::Shutdown::Write)?;
        std::io::copy(&mut stream, &mut std::io::sink())
    });
    assert_eq!(task(&bed, "think", "builtin").json(0)["result"], "41");
    drop(model.join());
}
