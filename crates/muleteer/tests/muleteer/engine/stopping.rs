//! Signals, `stop` and `--detach`.

use std::fs::File;
use std::io::Read as _;

use muleteer_sim::{Latch, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{bash, counting, database, echo, resume, status};
use crate::bed::{Bed, eventually, of_steps};

/// Ends a detached run, even if the test fails.
struct Stopper<'a>(&'a Bed);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.cli(&["stop", "r1"]);
    }
}

#[test]
fn every_way_of_stopping_leaves_a_resumable_run_and_no_process() {
    for signal in [Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL), None] {
        let bed = Bed::with(|request| match (request.prompt().as_str(), request.turn()) {
            ("b", 0) => bash("exec 3> pipe; sleep 600 & echo >&3; sleep 600"),
            _ => echo(request),
        });
        assert!(bed.sealed("mkfifo").arg("pipe").status().unwrap().success());
        let live = bed
            .workflow("return [await agent('a'), await agent('b')]")
            .start(&["run", "w", "--json"]);
        // The pipe ends only when the last of the tool's processes has.
        let pipe = bed.path("pipe");
        let (started, has_started) = std::sync::mpsc::channel();
        let reader = std::thread::spawn(move || {
            let mut pipe = File::open(pipe).unwrap();
            pipe.read_exact(&mut [0]).unwrap();
            started.send(()).unwrap();
            pipe.read_to_end(&mut Vec::new()).unwrap();
        });
        eventually("the tool", || has_started.try_recv().ok());

        match signal {
            Some(signal) => live.signal(signal),
            None => assert_eq!(bed.cli(&["stop", "r1", "--json"]).json(0)["status"], "interrupted"),
        }
        let ran = live.wait();
        if signal != Some(Signal::KILL) {
            assert_eq!(ran.json(130)["status"], "interrupted");
        }
        eventually("the tool's processes to end", || reader.is_finished().then_some(()));
        let stopped = status(&bed);
        assert_eq!(stopped["status"], "interrupted");
        assert_eq!(of_steps(&stopped, "/status"), json!(["ok", "cancelled"]));
        assert_eq!(resume(&bed, &[]).json(0)["result"], json!(["a", "b"]));
        assert_eq!(bed.prompts(), ["a", "b", "b"]);
    }
}

#[test]
fn a_script_in_an_endless_loop_can_be_stopped() {
    let timers = "for (;;) await new Promise(wake => setTimeout(wake, 50))";
    for endless in ["for (;;) try { for (;;); } catch {}", "for (;;) await null", timers] {
        let bed = Bed::with(echo);
        bed.settings("[limits]\nscript_timeout = 600");
        let live =
            bed.workflow(&format!("await agent('a'); {endless}")).start(&["run", "w", "--json"]);
        eventually("the answer", || {
            (status(&bed)["totals"]["tokens"]["output"] == 20).then_some(())
        });
        bed.cli(&["stop", "r1", "--json"]).json(0);
        assert_eq!(live.wait().json(130)["status"], "interrupted", "{endless}");
        bed.workflow("return agent('a')");
        assert_eq!(resume(&bed, &[]).json(0)["result"], "a");
        assert_eq!(bed.gateway.count(), 1);
    }
}

#[test]
fn a_step_that_waits_for_its_route_can_be_stopped() {
    let bed = Bed::with(|_| Reply::rate_limit().retry_after(250));
    let live = bed.start(&["task", "a", "--json"]);
    eventually("the wait", || bed.cli(&["logs", "r1"]).stdout.contains("waiting").then_some(()));
    live.signal(Signal::INT);
    live.wait().json(130);
    assert_eq!(bed.gateway.count(), 1);
}

#[test]
fn a_suspended_run_is_woken_to_stop() {
    let bed = Bed::with(|_| Reply::stall());
    let live = bed.start(&["task", "a", "--json"]);
    bed.gateway.wait_for(1);
    live.signal(Signal::STOP);
    bed.cli(&["stop", "r1", "--json"]).json(0);
    assert_eq!(live.wait().json(130)["status"], "interrupted");
}

#[test]
fn a_run_that_is_stuck_on_a_locked_journal_is_killed() {
    let bed = Bed::with(|_| Reply::stall());
    let _stopper = Stopper(&bed);
    bed.cli(&["task", "a", "--detach", "--json"]).json(0);
    bed.gateway.wait_for(1);
    let journal = database(&bed);
    journal.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(bed.cli(&["stop", "r1", "--json"]).json(0)["status"], "interrupted");
}

#[test]
fn a_detached_run_can_be_watched_stopped_and_resumed() {
    let latch = Latch::new();
    let held = latch.clone();
    let bed = counting(move |before, request| match before {
        0 => echo(request),
        _ => echo(request).held(&held),
    });
    let _stopper = Stopper(&bed);
    let body = "log(await agent('first')); log(await agent('second') + ' came'); return 7";
    let started = bed.run(body, &["--detach"]).json(0);
    assert_eq!((&started["run"], &started["status"]), (&json!("r1"), &json!("running")));
    bed.gateway.wait_for(2);
    assert_eq!(of_steps(&status(&bed), "/status"), json!(["ok", "running"]));
    assert_eq!(bed.cli(&["stop", "r1", "--json"]).json(0)["status"], "interrupted");

    assert_eq!(resume(&bed, &["--detach"]).json(0)["status"], "running");
    let logs = bed.start(&["logs", "-f", "r1"]);
    bed.gateway.wait_for(3);
    latch.release();
    let logs = logs.wait();
    assert!(logs.exit == Some(0) && logs.stdout.contains("second came"), "{logs}");
    assert_eq!(status(&bed)["result"], 7);
    assert_eq!(bed.cli(&["stop", "r1", "--json"]).json(0)["status"], "ok");
}

#[test]
fn a_run_detaches_from_a_subfolder_with_a_relative_home() {
    let bed = Bed::with(echo);
    bed.write("sub/state/config.toml", bed.read("../home/.config/muleteer/config.toml")).commit();
    let cli = |arguments: &[&str]| {
        let mut command = bed.command(arguments);
        bed.launch(command.current_dir(bed.path("sub")).env("MULETEER_HOME", "state")).wait()
    };
    cli(&["task", "a", "--detach", "--json"]).json(0);
    cli(&["logs", "-f", "r1"]);
    assert_eq!(cli(&["status", "r1", "--json"]).json(0)["result"], "a");
}
