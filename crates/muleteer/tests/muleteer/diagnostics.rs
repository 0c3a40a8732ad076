//! `-v`, and the log file of a run.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use muleteer_core::{Event, Record};
use muleteer_journal::Journal;
use muleteer_sim::Reply;

use crate::bed::{Bed, KEY};

fn log_file(bed: &Bed) -> PathBuf {
    let document = bed.cli(&["status", "r1", "--json"]).json(0);
    bed.path("../home/.local/share/muleteer/logs")
        .join(document["log"].as_str().unwrap().rsplit('/').next().unwrap())
}

#[test]
fn verbose_shows_what_the_log_keeps_and_neither_has_a_key_or_a_prompt() {
    let bed = Bed::with(|_| Reply::error(400, format!("\x1b[2J bad key {KEY}")));
    let ran = bed.cli(&["task", "a private prompt", "-v"]);
    assert_eq!(ran.exit, Some(3), "{ran}");

    let log = fs::read_to_string(log_file(&bed)).unwrap();
    for told in ["pass started", "attempt{step=task}", "status=400", "bad key", "pass ended"] {
        assert!(log.contains(told) && ran.stderr.contains(told), "{told}\n{log}\n{ran}");
    }
    for withheld in [KEY, "private prompt", "\x1b"] {
        assert!(!log.contains(withheld) && !ran.stderr.contains(withheld), "{log}\n{ran}");
    }
}

#[test]
fn a_run_has_a_log_without_the_flag_until_it_is_pruned() {
    let bed = Bed::new();
    let ran = bed.cli(&["task", r#"@@tool ls {"path": "."}@@"#]);
    assert!(ran.exit == Some(0) && !ran.stderr.contains("pass started"), "{ran}");
    let file = log_file(&bed);
    let log = fs::read_to_string(&file).unwrap();
    assert!(log.contains("status=200") && !log.contains("tool started"), "{log}");

    assert_eq!(bed.cli(&["prune", "--older-than", "0d", "--yes"]).exit, Some(0));
    assert!(!file.exists());
}

#[test]
fn a_detached_run_logs_each_line_once_and_in_the_detail_that_was_asked_for() {
    let bed = Bed::new();
    bed.cli(&["task", r#"@@tool ls {"path": "."}@@"#, "--detach", "-vv"]);
    assert_eq!(bed.cli(&["watch", "r1"]).exit, Some(0));

    let log = fs::read_to_string(log_file(&bed)).unwrap();
    assert_eq!(log.matches("tool started").count(), 1, "{log}");
    assert!(log.lines().all(|line| line.contains(" muleteer_")), "{log}");
}

#[test]
fn status_shows_a_panic_and_where_the_log_is() {
    let bed = Bed::new();
    bed.cli(&["task", "Hi"]);
    let journal = Journal::open(&bed.path("../home/.local/share/muleteer")).unwrap();
    let run = journal.runs().unwrap().remove(0);
    let event = Event::Panicked("out of bounds (at engine.rs:1:2)".to_owned());
    journal.reclaim(run).unwrap().append(&[Record { at: Timestamp::now(), event }]).unwrap();

    let status = bed.cli(&["status", "r1"]).stdout;
    assert!(status.contains("panic: out of bounds (at engine.rs:1:2)\nlog: "), "{status}");
    assert!(status.contains(log_file(&bed).file_name().unwrap().to_str().unwrap()), "{status}");
    let document = bed.cli(&["status", "r1", "--json"]).json(0);
    assert_eq!(document["panics"][0], "out of bounds (at engine.rs:1:2)");
}
