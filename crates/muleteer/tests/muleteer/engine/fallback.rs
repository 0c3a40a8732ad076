//! Groups: their order, and a step's way from one route to the next.

use std::sync::atomic::{AtomicUsize, Ordering};

use muleteer_sim::Reply;
use serde_json::json;

use super::{BACKUP, attempts, bash, echo, fan_out, models};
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
fn each_strategy_spreads_steps_in_its_own_way() {
    let spread = |strategy: &str, steps| {
        let bed = Bed::with(echo);
        bed.settings(&format!(
            "[groups.g]\nstrategy = '{strategy}'\nroutes = [{{ model = 'acme/a' }}, {{ model = 'acme/b' }}]"
        ));
        bed.run(&fan_out(steps), &["--group", "g", "--concurrency", "1"]).json(0);
        models(&bed).concat()
    };
    assert_eq!(spread("priority", 4), "aaaa");
    assert_eq!(spread("round-robin", 4), "abab");
    // Sixty fair draws lack one of these less than once in 10^11 times.
    let random = spread("random", 60);
    assert!(random.contains("ab") && (random.contains("aa") || random.contains("bb")), "{random}");
}

#[test]
fn two_hundred_steps_outlive_a_route_that_dies_at_the_fiftieth() {
    let served = AtomicUsize::new(0);
    let bed = Bed::with(move |request| {
        let is_dead = request.model == "small" && served.fetch_add(1, Ordering::Relaxed) >= 49;
        if is_dead { Reply::server_error() } else { echo(request) }
    });
    let started = std::time::Instant::now();
    let document = bed.settings(BACKUP).run(&fan_out(200), &["--group", "pair"]).json(0);
    assert_eq!(document["result"], 200);

    let asked = |model| models(&bed).iter().filter(|each| *each == model).count();
    let (in_flight, probes) = (16, started.elapsed().as_secs() as usize / 30);
    assert_eq!(asked("backup"), 151);
    assert!((1..=in_flight + probes).contains(&(asked("small") - 49)), "{}", asked("small"));
    let skipped = &document["steps"][199]["attempts"][0]["passed_over"][0];
    assert_eq!(skipped["route"]["model"], "acme/small");
}
