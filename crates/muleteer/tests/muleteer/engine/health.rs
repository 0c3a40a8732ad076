//! Cooldowns, blocks and throttles, within a run and between processes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use muleteer_sim::{Latch, Reply};
use serde_json::json;

use super::{BACKUP, DATA, counting, echo, fan_out, models, resume, status, unwell};
use crate::bed::{Bed, KEY, eventually, of_steps};

const PAIR: &[&str] = &["--group", "pair"];

#[test]
fn a_cooldown_holds_for_the_next_process() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "small" => Reply::overloaded().retry_after(250),
        _ => echo(request),
    });
    bed.settings(BACKUP).run("await agent('a')", PAIR).json(0);
    bed.run("await agent('a')", PAIR).json(0);
    assert_eq!(models(&bed), ["small", "backup", "backup"]);
}

#[test]
fn one_probe_goes_out_among_all_processes_and_its_answer_reopens_the_route() {
    let probe = Latch::new();
    let held = probe.clone();
    let bed = counting(move |before, request| match (before, request.model.as_str()) {
        (0, _) => Reply::overloaded().retry_after(0),
        (_, "small") => echo(request).held(&held),
        _ => echo(request),
    });
    bed.settings(BACKUP).run("await agent('a')", PAIR).json(0);

    bed.workflow(&fan_out(3));
    let live = [(); 3].map(|()| bed.start(&["run", "w", "--json", "--group", "pair"]));
    bed.gateway.wait_for(2 + 9);
    assert_eq!(models(&bed)[2..].iter().filter(|model| *model == "small").count(), 1);
    probe.release();
    for run in live {
        assert_eq!(run.wait().json(0)["result"], 3);
    }
    assert!(unwell(&bed).is_empty());
}

#[test]
fn a_refused_key_halts_the_run_is_named_and_is_tried_again_by_the_next() {
    let bed = counting(|before, request| if before < 2 { Reply::bad_key() } else { echo(request) });
    let halted = bed.run("await agent('a'); await agent('b')", &[]).json(1);
    assert_eq!(halted["error"]["kind"], "authentication");
    assert!(halted["error"]["message"].as_str().unwrap().contains("ACME_KEY"));
    assert!(!bed.read(&format!("{DATA}/health.json")).contains(KEY));

    bed.run(&fan_out(8), &[]).json(1);
    assert_eq!(bed.gateway.count(), 2, "one probe for all eight steps");
    assert_eq!(bed.run(&fan_out(8), &[]).json(0)["result"], 8);
}

#[test]
fn a_refused_key_is_left_alone_for_the_rest_of_its_run() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "small" => Reply::bad_key().retry_after(0),
        _ => echo(request),
    });
    bed.settings(BACKUP).run("for (const n of 'abc') await agent(n)", PAIR).json(0);
    assert_eq!(models(&bed), ["small", "backup", "backup", "backup"]);
}

#[test]
fn spent_quota_pauses_until_its_reset_and_resume_probes() {
    let bed = counting(|before, request| match before {
        1 | 2 => Reply::quota().retry_after(3600),
        _ => echo(request),
    });
    let hour = SignedDuration::from_hours(1);
    let earliest = Timestamp::now() + hour;
    let paused = bed.run(&fan_out(4), &["--concurrency", "1"]).json(4);
    let resume_at: Timestamp = paused["resume_at"].as_str().unwrap().parse().unwrap();
    assert!((earliest..Timestamp::now() + hour).contains(&resume_at));
    assert_eq!(paused["error"]["kind"], "quota");
    assert_eq!(of_steps(&paused, "/status"), json!(["ok", "pending", "pending", "pending"]));
    assert_eq!(status(&bed), paused);

    let new = bed.cli(&["task", "a", "--json", "--model", "acme/chat"]).json(4);
    assert!(new["error"]["message"].as_str().unwrap().starts_with("in an earlier run"));
    assert_eq!(bed.gateway.count(), 2, "a new run takes the block on trust");
    resume(&bed, &["--concurrency", "4"]).json(4);
    assert_eq!(bed.gateway.count(), 3, "one probe for all three steps");
    assert_eq!(resume(&bed, &[]).json(0)["result"], 4);
    assert_eq!((bed.gateway.count(), unwell(&bed)), (6, vec![]));
}

#[test]
fn wait_sleeps_until_the_quota_returns() {
    let bed = counting(|before, request| match before {
        0 => Reply::quota().retry_after(1),
        _ => echo(request),
    });
    let started = Instant::now();
    let ran = bed.run(&fan_out(3), &["--wait", "--concurrency", "1"]);
    assert_eq!((&ran.json(0)["result"], bed.gateway.count()), (&json!(3), 4));
    assert!(started.elapsed() >= Duration::from_secs(1) && ran.stderr.contains("quota"), "{ran}");
}

#[test]
fn a_damaged_health_file_is_replaced() {
    let bed = counting(|before, request| if before == 0 { Reply::quota() } else { echo(request) });
    bed.write(&format!("{DATA}/health.json"), "{\"troubles\": [{");
    bed.settings(BACKUP).run("await agent('a')", PAIR).json(0);
    assert_eq!(unwell(&bed), ["provider"]);
}

#[test]
fn a_full_provider_holds_back_only_its_own_steps() {
    let latch = Latch::new();
    let held = latch.clone();
    let bed = Bed::with(move |request| match request.model.as_str() {
        "m" => echo(request).held(&held),
        _ => echo(request),
    });
    bed.settings(
        "[providers.narrow]\napi = 'openai-completions'\nbase_url = 'GATEWAY'\nconcurrency = 2",
    );
    bed.workflow(
        "const models = [...Array(4).fill('narrow/m'), 'acme/small']
         await parallel(models.map(model => () => agent('a', { model })))",
    );
    let live = bed.start(&["run", "w", "--json", "--concurrency", "3"]);
    let during = eventually("the last step", || {
        Some(status(&bed)).filter(|run| run["steps"][4]["status"] == "ok")
    });
    assert_eq!(
        of_steps(&during, "/status"),
        json!(["running", "running", "pending", "pending", "ok"])
    );
    latch.release();
    live.wait().json(0);
}

#[test]
fn concurrency_backs_off_under_a_crowded_gateway_and_recovers() {
    const TURN: Duration = Duration::from_millis(40);
    const CROWDED_FOR: usize = 40;
    let accepted: Arc<Mutex<Vec<Instant>>> = Arc::default();
    let log = accepted.clone();
    let bed = Bed::with(move |request| {
        let mut accepted = log.lock().unwrap();
        let busy = accepted.iter().filter(|at| at.elapsed() < TURN).count();
        if busy >= 3 && accepted.len() < CROWDED_FOR {
            return Reply::rate_limit().retry_after(0);
        }
        accepted.push(Instant::now());
        echo(request).after(TURN)
    });
    let document = bed.run(&fan_out(120), &["--concurrency", "8"]).json(0);
    assert_eq!(document["result"], 120);
    let refused = bed.gateway.count() - accepted.lock().unwrap().len();
    assert!(refused < CROWDED_FOR, "{refused} requests were refused");
    assert_eq!(unwell(&bed), [""; 0], "the throttle has lifted");
}
