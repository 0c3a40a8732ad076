//! `watch`.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::held;
use crate::bed::{Bed, Live, eventually};

/// Starts `body` as run r1, and waits until the model has been asked.
fn started(bed: &Bed, body: &str) -> Live {
    let live = bed.workflow(body).start(&["run", "w"]);
    eventually("a request", || (bed.gateway.count() > 0).then_some(()));
    live
}

fn news(bed: &Bed, flags: &[&str], exit: i32) -> Value {
    let seen = bed.cli(&[&["watch", "r1", "--json"], flags].concat()).json(exit);
    json!([seen["news"], seen["about"], seen["status"]])
}

#[test]
fn it_exits_with_the_code_of_the_run() {
    for (body, exit) in [("", 0), ("throw new Error('no')", 1), ("await agent('@@fail@@')", 3)] {
        let (bed, [latch]) = held();
        let run = started(&bed, &format!("await agent('hold 0'); {body}"));
        let watch = bed.start(&["watch", "r1"]);
        latch.release();
        assert_eq!(run.wait().exit, Some(exit));
        let ran = watch.wait();
        assert_eq!((ran.exit, ran.stderr.as_str()), (Some(exit), ""), "{ran}");
    }
}

#[test]
fn a_lost_step_a_stall_and_a_death_are_each_news_once() {
    let (bed, [_latch]) = held();
    let run = started(
        &bed,
        "await agent('@@fail@@', { label: 'a' }); await agent('hold 0', { label: 'b' })",
    );
    assert_eq!(news(&bed, &[], 1), json!(["step_failed", ["a"], "running"]));
    assert_eq!(news(&bed, &["--stall", "1"], 1), json!(["stalled", ["b"], "running"]));
    run.signal(Signal::KILL);
    assert_eq!(news(&bed, &[], 130), json!(["died", [], "interrupted"]));
}

#[test]
fn next_step_prints_each_step_in_turn() {
    let (bed, [_latch]) = held();
    let _run =
        started(&bed, "for (const label of ['a', 'b', 'hold 0']) await agent(label, { label })");
    assert_eq!(news(&bed, &["--next-step"], 0), json!(["step_landed", ["a"], "running"]));
    assert_eq!(bed.cli(&["watch", "--run", "r1", "--next-step"]).stdout, "run r1: step b ok\n");
}

#[test]
fn notify_hands_the_news_to_the_desktop_or_says_why_not() {
    let bed = Bed::new();
    bed.run("await agent('a')", &[]).json(0);
    let watch = || {
        bed.launch(bed.command(&["watch", "r1", "--notify"]).env("PATH", bed.path("bin"))).wait()
    };
    assert!(watch().stderr.contains("no notification was sent"));
    for program in ["bin/notify-send", "bin/osascript"] {
        bed.write(program, "#!/bin/sh\necho \"$@\" > notified\n");
        std::fs::set_permissions(bed.path(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert_eq!(watch().exit, Some(0));
    assert!(bed.read("notified").ends_with("Muleteer run r1 ok\n"));
}
