//! Cooldowns, blocks and throttles, within a run and between processes.

use jiff::Timestamp;
use muleteer_sim::{Latch, Reply};
use serde_json::json;

use super::{BACKUP, DATA, counting, echo, fan_out, health_entries, models, resume, status};
use crate::bed::{Bed, KEY, of_steps};

const PAIR: &[&str] = &["--group", "pair"];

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
    assert!(health_entries(&bed).is_empty());
}

#[test]
fn a_refused_key_halts_the_run_and_is_named_but_never_stored() {
    let bed = Bed::with(|_| Reply::bad_key());
    let halted = bed.run("await agent('a'); await agent('b')", &[]).json(1);
    assert_eq!(halted["error"]["kind"], "authentication");
    assert!(halted["error"]["message"].as_str().unwrap().contains("ACME_KEY"));
    assert!(!bed.read(&format!("{DATA}/health.json")).contains(KEY));
}

#[test]
fn spent_quota_pauses_the_run_until_it_is_resumed() {
    let bed = counting(|before, request| match before {
        1 => Reply::quota().retry_after(3600),
        _ => echo(request),
    });
    let paused = bed.run(&fan_out(4), &["--concurrency", "1"]).json(4);
    assert!(paused["resume_at"].as_str().unwrap().parse::<Timestamp>().is_ok());
    assert_eq!(paused["error"]["kind"], "quota");
    assert_eq!(of_steps(&paused, "/status"), json!(["ok", "pending", "pending", "pending"]));
    assert_eq!(status(&bed), paused);

    assert_eq!(resume(&bed, &[]).json(0)["result"], 4);
    assert_eq!((bed.gateway.count(), health_entries(&bed)), (5, vec![]));
}

#[test]
fn wait_outlasts_spent_quota() {
    let bed = counting(|before, request| match before {
        0 => Reply::quota().retry_after(0),
        _ => echo(request),
    });
    let ran = bed.run(&fan_out(3), &["--wait", "--concurrency", "1"]);
    assert_eq!((&ran.json(0)["result"], bed.gateway.count()), (&json!(3), 4));
    assert!(ran.stderr.contains("quota"), "{ran}");
}
