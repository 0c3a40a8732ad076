use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::{Bed, has};

/// Ends soon even if a broken test leaves it behind.
const SLEEP: &str = "sleep 60";

/// Waits for what must happen. The limit only keeps a failure from hanging.
async fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    for _ in 0..3_000 {
        if let Some(found) = look() {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

pub(crate) async fn line_in(bed: &Bed, name: &str) -> String {
    eventually(|| {
        Some(fs::read_to_string(bed.root.join(name)).ok()?.strip_suffix('\n')?.to_owned())
    })
    .await
}

fn alive(pid: &str) -> bool {
    let state = if cfg!(target_os = "linux") {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(") ").next().unwrap().to_owned()
    } else {
        String::from_utf8(
            Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout,
        )
        .unwrap()
    };
    !state.is_empty() && !state.starts_with(['Z', 'X'])
}

pub(crate) async fn gone(pids: &[String]) {
    eventually(|| (!pids.iter().any(|pid| alive(pid))).then_some(())).await;
}

/// Leaves a process behind in each way that must be noticed, and names the files that hold their ids.
fn strays() -> (String, Vec<&'static str>) {
    let ways = [("plain", ""), ("nohup", "nohup"), ("bare", "env -i")];
    let start = |(name, wrapper): &(&str, &str)| {
        format!("{wrapper} /bin/sh -c 'echo $$ > {name}; exec {SLEEP}' &\n")
    };
    (ways.iter().map(start).collect(), ways.iter().map(|way| way.0).collect())
}

async fn living_strays(bed: &Bed) -> Vec<String> {
    let mut pids = Vec::new();
    for name in strays().1 {
        pids.push(line_in(bed, name).await);
    }
    assert!(pids.iter().all(|pid| alive(pid)));
    pids
}

#[tokio::test]
async fn output_and_exit_are_reported() {
    let bed = Bed::new().await;
    assert_eq!(bed.sh(r"echo 1; echo 2 >&2; printf '\xff'").await, "1\n2\n\u{fffd}");
    assert_eq!(bed.sh("cat; touch made").await, "[No output]");
    assert_eq!(
        bed.error("bash", json!({ "command": "echo no; exit 3" })).await,
        "no\n[Exit code 3]"
    );
    assert_eq!(bed.error("bash", json!({ "command": "kill -9 $$" })).await, "[Ended by signal 9]");
    has(&bed.error("bash", json!({ "command": "x".repeat(3_000_000) })).await, "too long");
    has(&bed.error("bash", json!({ "command": "echo \0" })).await, "NUL");
    assert_eq!(bed.tracker.finish().await.unwrap().files[0].path, "made");
}

#[tokio::test]
async fn the_shell_inherits_nothing_and_waits_for_nobody() {
    let told = Bed::new().await.sh("echo ${CARGO_PKG_NAME-unset} $PAGER $GIT_TERMINAL_PROMPT; (: </dev/tty) 2>&- || echo none").await;
    assert_eq!(told, "unset cat 0\nnone\n");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_a_file_with_the_rest() {
    let bed = Bed::new().await;
    let told = bed.sh("seq 50000").await;
    assert!(told.starts_with("1\n2\n") && told.ends_with("\n50000\n") && told.len() < 32_000);
    let log = told.split(" in ").nth(1).unwrap().split(',').next().unwrap();
    has(
        &bed.ok("read", json!({ "path": log, "offset": 25_000, "limit": 1 })).await,
        "25000\t25000\n",
    );
    assert_eq!(bed.sh(&format!("seq 50000 | cmp - {log}")).await, "[No output]");
    bed.tools.close().await;
    assert_eq!(bed.root.with_file_name("tmp").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_timeout_ends_even_a_command_that_resists() {
    let bed = Bed::new().await;
    has(&bed.error("Bash", json!({ "command": SLEEP, "timeout": 50 })).await, "after 0.05 seconds");
    let command = format!("trap '' TERM; {SLEEP} & echo $!; wait");
    let told = bed.error("bash", json!({ "command": command, "timeout": "1" })).await;
    has(&told, "after 1 seconds");
    gone(&[told.lines().next().unwrap().to_owned()]).await;
}

#[tokio::test]
async fn background_processes_last_until_the_step_ends() {
    let (bed, neighbour) = (Bed::new().await, Bed::new().await);
    bed.sh(&strays().0).await;
    neighbour.sh(&strays().0).await;
    bed.sh("(until [ -e go ]; do sleep 0.01; done; seq 100000 && echo 0 > survived) &").await;
    bed.sh("touch go").await;
    line_in(&bed, "survived").await;

    let pids = living_strays(&bed).await;
    bed.tools.close().await;
    gone(&pids).await;
    let pids = living_strays(&neighbour).await;
    drop(neighbour);
    gone(&pids).await;
}

#[tokio::test]
async fn a_command_run_in_the_background_logs_to_a_file() {
    let bed = Bed::new().await;
    let command = "until [ -e go ]; do sleep 0.01; done; echo ready; exit 4";
    let told = bed.ok("Bash", json!({ "command": command, "run_in_background": true })).await;
    let log = told.split(" to ").nth(1).unwrap().split(',').next().unwrap();
    bed.put("go", "");
    eventually(|| (fs::read_to_string(log).unwrap() == "ready\n\n[Exit code 4]\n").then_some(()))
        .await;
}

#[tokio::test]
async fn dropping_a_call_kills_its_command() {
    let bed = Bed::new().await;
    let command = format!("{SLEEP} & echo $! > pid; wait");
    let pid = tokio::select! {
        told = bed.sh(&command) => panic!("{told}"),
        pid = line_in(&bed, "pid") => pid,
    };
    gone(&[pid]).await;
}
