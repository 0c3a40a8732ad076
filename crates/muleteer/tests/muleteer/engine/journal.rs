//! One journal, shared by processes.

use std::collections::HashSet;
use std::fs;

use muleteer_sim::{Latch, Reply};
use serde_json::json;

use super::{DATA, echo, fan_out, resume, status};
use crate::bed::{Bed, KEY, of_steps};

#[test]
fn two_processes_cannot_hold_one_run() {
    let latch = Latch::new();
    let held = latch.clone();
    let bed = Bed::with(move |request| echo(request).held(&held));
    let live = bed.workflow("return agent('a')").start(&["run", "w", "--json"]);
    bed.gateway.wait_for(1);

    for second in [resume(&bed, &[]), bed.cli(&["run", "w", "--json", "--run", "r1", "--fresh"])] {
        let error = &second.json(2)["error"];
        assert!(error["message"].as_str().unwrap().starts_with("run r1 is already running"));
    }
    assert_eq!(status(&bed)["status"], "running");
    latch.release();
    assert_eq!(live.wait().json(0)["result"], "a");
    assert_eq!(bed.gateway.count(), 1);
}

#[test]
fn many_processes_can_start_on_a_new_journal() {
    let bed = Bed::with(echo);
    bed.workflow(&fan_out(5));
    let live: Vec<_> = (0..8).map(|_| bed.start(&["run", "w", "--json"])).collect();
    let names: HashSet<_> = live.into_iter().map(|run| run.wait().json(0)["run"].clone()).collect();
    assert_eq!((names.len(), bed.gateway.count()), (8, 40));
}

#[test]
fn a_newer_journal_is_refused_and_left_alone() {
    let bed = Bed::with(echo);
    bed.run("return agent('a')", &[]).json(0);
    let file = bed.path(&format!("{DATA}/journal.sqlite"));
    let mut newer = fs::read(&file).unwrap();
    // SQLite's header keeps `user_version` here.
    newer[60..64].copy_from_slice(&99_u32.to_be_bytes());
    fs::write(&file, &newer).unwrap();

    for command in [&["run", "w"][..], &["resume", "r1"], &["status"], &["backup", "create"]] {
        let error = &bed.cli(&[command, &["--json"]].concat()).json(2)["error"];
        assert_eq!(error["kind"], "journal");
        assert!(error["hint"].as_str().unwrap().contains("upgrade Muleteer"), "{error}");
    }
    assert!(fs::read(&file).unwrap() == newer);
}

#[test]
fn a_journal_that_fills_up_ends_the_run_and_keeps_what_had_finished() {
    let bed = Bed::with(|request| match request.prompt().as_str() {
        "long" => Reply::text("x".repeat(2 << 20)),
        "held" if request.model == "small" => Reply::stall(),
        _ => echo(request),
    });
    bed.workflow(
        "await agent('first'); await parallel([() => agent('held'), () => agent('long')])",
    );
    let mut limited = bed.sealed("sh");
    limited.env("ACME_KEY", KEY).args([
        "-c",
        "trap '' XFSZ; ulimit -f 1000; exec \"$0\" run w --json",
        env!("CARGO_BIN_EXE_muleteer"),
    ]);
    assert_eq!(bed.launch(&mut limited).wait().json(1)["error"]["kind"], "journal");
    let resumed = resume(&bed, &["--model", "acme/chat"]).json(0);
    assert_eq!(of_steps(&resumed, "/status"), json!(["reused", "ok", "ok"]));
}
