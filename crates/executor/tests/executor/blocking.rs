//! Attempts share one async thread, as these tests' runtime does, and none may block it.

use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::bed::{Bed, bash, step, write};

/// Only a failing test waits this out.
const GIVE_UP: Duration = Duration::from_secs(60);

#[tokio::test]
async fn an_attempt_finishes_while_another_is_blocked_on_a_file() {
    let bed = Bed::new();
    // Before a step's first command, the gate reads this file to see whether it holds a token.
    let fifo = bed.path("../home/.npmrc");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let (is_blocked, blocked) = oneshot::channel();
    let (has_finished, finished) = mpsc::channel();
    let holder = thread::spawn(move || {
        // This returns once the attempt has opened the FIFO, and the attempt's read once this is closed.
        let _writer = File::options().write(true).open(&fifo).unwrap();
        is_blocked.send(()).unwrap();
        let other_finished = finished.recv_timeout(GIVE_UP).is_ok();
        fs::remove_file(&fifo).unwrap();
        other_finished
    });

    let held = async {
        bed.run(step(&[&bash("touch held")])).await.unwrap();
        assert!(!bed.path("../home/.npmrc").exists(), "the attempt never read the FIFO");
    };
    let other = async {
        blocked.await.unwrap();
        bed.run(step(&["DRIVER-ARTIFACTS: other", &write("other", "x")])).await.unwrap();
        let _ = has_finished.send(());
    };
    tokio::join!(held, other);
    assert!(holder.join().unwrap(), "the blocked attempt held the other one up");
    assert!(bed.path("held").exists());
}
