//! What each fault leads to.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use muleteer_sim::Reply;
use serde_json::{Value, json};

use super::{BACKUP, attempts, counting, echo, fan_out, models, unwell};
use crate::bed::{Bed, of_steps};

#[test]
fn a_lone_route_is_tried_once_more_for_each_retry() {
    for (settings, requests) in
        [("", 4), ("[limits]\nretries = 0", 1), ("[limits]\nretries = 5", 6)]
    {
        let bed = Bed::with(|_| Reply::overloaded().retry_after(0));
        let document = bed.settings(settings).run("return [await agent('a')]", &[]).json(3);
        assert_eq!(document["result"], json!([null]));
        assert_eq!(document["steps"][0]["error"]["kind"], "overloaded");
        assert_eq!(bed.gateway.count(), requests);
    }
}

#[test]
fn a_retry_waits_for_as_long_as_it_is_told_or_else_backs_off() {
    for (failure, least) in [(Reply::rate_limit().retry_after(2), 2000), (Reply::empty(), 500)] {
        let first = Mutex::new(None);
        let bed = Bed::with(move |_| match first.lock().unwrap().replace(Instant::now()) {
            None => failure.clone(),
            Some(at) => Reply::text((at.elapsed() >= Duration::from_millis(least)).to_string()),
        });
        assert_eq!(bed.run("return agent('a')", &[]).json(0)["result"], "true");
        assert_eq!((bed.gateway.count(), unwell(&bed)), (2, vec![]));
    }
}

#[test]
fn retries_count_from_the_last_finished_turn() {
    let bed = counting(|before, request| match (before % 3, request.turn()) {
        (0 | 1, _) => Reply::server_error().retry_after(0),
        (_, 0 | 1) => Reply::call("ls", json!({})),
        _ => Reply::text("done"),
    });
    bed.settings("[limits]\nretries = 2").run("return agent('a')", &[]).json(0);
    assert_eq!(bed.gateway.count(), 9);
}

#[test]
fn a_dead_lone_route_loses_each_step_only_after_a_try_of_its_own() {
    let bed = Bed::with(|_| Reply::rate_limit().retry_after(0));
    let document = bed.run(&fan_out(12), &["--concurrency", "4"]).json(3);
    assert_eq!(of_steps(&document, "/error/kind"), json!(vec!["rate_limit"; 12]));
    let prompts = bed.prompts();
    for step in 0..12 {
        let tries = prompts.iter().filter(|prompt| **prompt == format!("step {step}")).count();
        assert!((1..=4).contains(&tries), "{prompts:?}");
    }
}

/// Fails a group's first route with `reply`, and checks the fault, the next route and health.
fn check_rung(first: &str, reply: Reply, kind: &str, case: &str) {
    let bed =
        counting(move |before, request| if before == 0 { reply.clone() } else { echo(request) });
    bed.settings(&format!(
        "{BACKUP}
         [providers.twin]
         api = 'anthropic-messages'
         base_url = 'GATEWAY'
         api_key = 'env:ACME_KEY'
         [groups.all]
         routes = [
           {{ model = '{first}' }}, {{ model = 'acme/sibling' }},
           {{ model = 'twin/same-key' }}, {{ model = 'other/backup' }},
         ]"
    ));
    let (next, health): (_, &[&str]) = match kind {
        "rate_limit" | "overloaded" | "server" | "timeout" | "network" | "cut_stream"
        | "empty_reply" | "unknown_model" => ("acme/sibling", &["route"]),
        "refused" | "context_overflow" => ("acme/sibling", &[]),
        "quota" => ("twin/same-key", &["provider"]),
        "authentication" => ("other/backup", &["key"]),
        _ => panic!("{kind} has no rung"),
    };
    let document = bed.cli(&["task", "a", "--json", "--group", "all"]).json(0);
    assert_eq!(attempts(&document["steps"][0]), json!([[first, kind], [next, null]]), "{case}");
    assert_eq!(unwell(&bed), health, "{case}");
}

#[test]
fn every_known_error_takes_its_rung() {
    for line in include_str!("../../../../wire/tests/fixtures/errors.jsonl").lines() {
        let case: Value = line.parse().unwrap();
        let body = case["body"].as_str().map_or_else(|| case["body"].to_string(), str::to_owned);
        let reply = Reply::error(case["status"].as_u64().unwrap() as u16, body);
        let first = if case["from"] == "Anthropic" { "acme/small" } else { "acme/chat" };
        check_rung(first, reply, case["kind"].as_str().unwrap(), line);
    }
}

#[test]
fn a_broken_stream_takes_its_rung() {
    for first in ["acme/small", "acme/chat"] {
        for (reply, kind) in [
            (Reply::text("half of it").cut(), "cut_stream"),
            (Reply::text("half of it").error_in_stream(), "server"),
            (Reply::overloaded().error_in_stream(), "overloaded"),
            (Reply::empty(), "empty_reply"),
            (Reply::refusal(), "refused"),
        ] {
            check_rung(first, reply, kind, first);
        }
    }
}

#[test]
fn a_bad_request_or_an_unknown_model_is_not_retried() {
    for reply in [Reply::bad_request(), Reply::unknown_model(), Reply::context_overflow()] {
        let bed = Bed::with(move |_| reply.clone());
        assert_eq!(bed.run("return [await agent('a')]", &[]).json(3)["result"], json!([null]));
        assert_eq!(bed.gateway.count(), 1);
    }
}

#[test]
fn an_overflow_skips_to_a_larger_window() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "large" => echo(request),
        _ => Reply::context_overflow(),
    });
    bed.settings(
        "[providers.sized]
         api = 'openai-completions'
         base_url = 'GATEWAY'
         models.first.context_window = 100000
         models.same.context_window = 100000
         models.large.context_window = 900000
         [groups.g]
         routes = [{ model = 'sized/first' }, { model = 'sized/same' }, { model = 'sized/large' }]",
    );
    bed.run("await agent('a'); await agent('b')", &["--group", "g"]).json(0);
    assert_eq!(models(&bed), ["first", "large", "first", "large"]);
}

#[test]
fn a_poor_answer_never_touches_health() {
    let bed = Bed::with(|request| match request.prompt().as_str() {
        "loop" => Reply::call("ls", json!({})),
        _ => Reply::text("prose"),
    });
    bed.settings(&format!("{BACKUP}\n[limits]\nmax_turns = 3"));
    let body = "await agent('data', { schema: { type: 'object' } }).catch(() => {})
                await agent('loop').catch(() => {})";
    let document = bed.run(body, &["--group", "pair"]).json(3);
    assert_eq!(of_steps(&document, "/error/kind"), json!(["contract", "watchdog"]));
    assert!(models(&bed).iter().all(|model| model == "small") && unwell(&bed).is_empty());
}
