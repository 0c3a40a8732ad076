//! `stop` across PID namespaces that share the data folder.

use std::process::Command;

use muleteer_sandbox::Level;
use muleteer_sim::Reply;
use rustix::process::Signal;

use super::{DATA, database, echo, status};
use crate::bed::{Bed, KEY, Live, Ran, eventually, require_sandbox};

/// Runs `script` as process 1 of a new PID namespace, with Muleteer as `$0`.
fn container(bed: &Bed, script: &str) -> Command {
    require_sandbox(Level::Bubblewrap);
    let mut command = bed.sealed("bwrap");
    command
        .args("--unshare-pid --as-pid-1 --die-with-parent --dev-bind / / --proc /proc".split(' '))
        .args(["sh", "-c", script, env!("CARGO_BIN_EXE_muleteer")])
        .env("ACME_KEY", KEY);
    command
}

/// Starts `command` as process 2 of a container.
fn start_contained(bed: &Bed, command: &str) -> Live {
    bed.launch(&mut container(bed, &format!("{command} & wait $!")))
}

/// Stops r1 from a container where the pid in its lock file is a bystander's, who must be left alone.
fn stop_beside_a_bystander(bed: &Bed) -> Ran {
    let pid: u32 = bed.read(&format!("{DATA}/locks/run-1")).trim().parse().unwrap();
    let script = r#"sleep 600 & bystander=$!; "$0" stop r1 --json; code=$?
        kill -USR1 $bystander; wait $bystander; echo "$bystander $(kill -l $?)" > bystander; exit $code"#;
    let ran = bed.launch(&mut container(bed, script)).wait();
    assert_eq!(bed.read("bystander").trim(), format!("{pid} USR1"));
    ran
}

#[test]
fn a_run_in_another_container_is_stopped_and_no_bystander_is_signalled() {
    let bed = Bed::with(|_| Reply::stall());
    let live = start_contained(&bed, r#""$0" task a --json"#);
    bed.gateway.wait_for(1);
    assert_eq!(stop_beside_a_bystander(&bed).json(0)["status"], "interrupted");
    assert_eq!(live.wait().json(130)["status"], "interrupted");
}

#[test]
fn the_host_wakes_a_run_that_is_suspended_in_a_container() {
    let bed = Bed::with(|_| Reply::stall());
    let script = r#""$0" task a --json & run=$!
        until test -e suspend; do sleep 0.01; done; kill -STOP $run; touch suspended; wait $run"#;
    let live = bed.launch(&mut container(&bed, script));
    bed.gateway.wait_for(1);
    bed.write("suspend", "");
    eventually("the suspension", || bed.path("suspended").exists().then_some(()));
    bed.cli(&["stop", "r1", "--json"]).json(0);
    assert_eq!(live.wait().json(130)["status"], "interrupted");
}

#[test]
fn a_suspended_run_that_is_out_of_reach_is_reported_and_stops_when_it_wakes() {
    let bed = Bed::with(|_| Reply::stall());
    let live = bed.start(&["task", "a", "--json"]);
    bed.gateway.wait_for(1);
    live.signal(Signal::STOP);
    let refused = bed.launch(&mut container(&bed, r#""$0" stop r1 --json"#)).wait().json(2);
    let message = refused["error"]["message"].as_str().unwrap();
    assert!(message.contains("was asked to stop") && message.contains("no signal"), "{message}");
    live.signal(Signal::CONT);
    assert_eq!(live.wait().json(130)["status"], "interrupted");
}

#[test]
fn a_run_of_the_first_release_is_signalled_only_where_it_is_proved_to_be_the_holder() {
    let bed = Bed::with(echo);
    bed.run("return 1", &[]).json(0);
    database(&bed).execute("UPDATE runs SET claim = 0", ()).unwrap();
    // That release locked the file, wrote its pid there, and read no inbox.
    let lock = format!("{DATA}/locks/run-1");
    let hold = format!(r#"printf "%10d\n" $$ > {lock}; exec flock --no-fork {lock} sleep 600"#);
    let await_status = |is_running| {
        let has_it = || (status(&bed)["status"] == "running") == is_running;
        eventually("the lock", || has_it().then_some(()))
    };

    let contained = start_contained(&bed, &format!("sh -c '{hold}'"));
    await_status(true);
    let refused = stop_beside_a_bystander(&bed).json(2);
    let message = refused["error"]["message"].as_str().unwrap();
    assert!(message.contains("earlier Muleteer") && message.contains("no signal"), "{message}");
    drop(contained);
    await_status(false);

    let here = bed.launch(bed.sealed("sh").args(["-c", &hold]));
    await_status(true);
    bed.cli(&["stop", "r1", "--json"]).json(0);
    assert_eq!(here.wait().exit, None);
}
