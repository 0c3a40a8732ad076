//! `kill -9` in each stage.

use std::collections::HashSet;
use std::sync::{Mutex, mpsc};

use muleteer_sim::Latch;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::bed::{eventually, of_steps};

/// A check that hangs the first time that it is run with each state of the files, or on the branch.
const HANG: &str = r#"mark=$(dirname "$0")/seen-$(basename "$PWD")-$(cat add.sh mul.sh | cksum | cut -d' ' -f1)
[ -e "$mark" ] || { touch "$mark"; exec tail -f /dev/null; }
"#;

#[test]
fn a_mission_killed_in_each_stage_repeats_no_finished_work() {
    // The first request for each turn of each step is never answered.
    let (never, seen, (hung, hangs)) = (Latch::new(), Mutex::new(HashSet::new()), mpsc::channel());
    let add = tested("add", "echo '# once' >> mul.sh", FIX_ADD);
    let bed = project_with(json!([add]), move |agent, request, reply| {
        let reply = match agent {
            Agent::Repairer(id) if id == "merged-work" && request.turn() == 0 => {
                Reply::call("bash", json!({"command": FIX_MUL.replace('>', ">>")}))
            }
            _ => reply,
        };
        if !seen.lock().unwrap().insert((request.prompt(), request.turn())) {
            return reply;
        }
        hung.send(()).unwrap();
        reply.held(&never)
    });
    bed.write("../tmp/checks/hang.sh", HANG);
    let check = format!("sh {}", bed.path("../tmp/checks/hang.sh").display());
    let start = [&START[..], &["--check", &check]].concat();
    let marks = || bed.path("../tmp/checks").read_dir().unwrap().count() - 1;

    // Ten turns of the planner, the workers and the reviewers, and six checks.
    for _ in 0..16 {
        let (before, live) = (marks(), bed.start(&start));
        eventually("a stage to hang", || {
            (hangs.try_recv().is_ok() || marks() > before).then_some(())
        });
        live.signal(Signal::KILL);
        live.wait();
        let has_let_go = || bed.cli(&["status", "m", "--json"]).json(0)["status"] == "interrupted";
        eventually("the run to be free", || has_let_go().then_some(()));
    }

    let run = bed.cli(&["resume", "m", "--json"]).json(0);
    assert_eq!(of_steps(&run, "/status"), json!(vec!["reused"; 7]));
    assert_eq!((bed.gateway.count(), marks()), (20, 6), "only what was in flight is repeated");
    assert_eq!(bed.on_branch("mul.sh").matches("# once").count(), 1);
    assert_eq!(bed.git(&["rev-list", "--count", "main..muleteer/m"]), "2\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_mission_killed_in_the_middle_of_a_merge_finishes_it() {
    let bed = project(honest_plan());
    // A git that kills its caller, once, as soon as it has laid one task's work on the other's.
    let real = bed.launch(bed.sealed("sh").args(["-c", "command -v git"])).wait().stdout;
    let script = format!(
        "#!/bin/sh\n{} \"$@\" || exit\ncase \"$*\" in *cherry-pick*) mkdir \"$HOME/once\" && kill -9 $PPID;; esac\nexit 0\n",
        real.trim()
    );
    bed.write("../bin/git.txt", script);
    // Copied by another process, since a file that this one has had open for writing may be busy.
    bed.launch(bed.sealed("install").args(["../bin/git.txt", "../bin/git"])).wait();
    let folders = [bed.path("../bin")].into_iter().chain(std::env::split_paths(&*crate::bed::PATH));
    let path = std::env::join_paths(folders).unwrap();
    assert_eq!(bed.launch(bed.command(&START).env("PATH", path)).wait().exit, None);

    let has_let_go = || bed.cli(&["status", "m", "--json"]).json(0)["status"] == "interrupted";
    eventually("the run to be free", || has_let_go().then_some(()));
    bed.cli(&["resume", "m", "--json"]).json(0);
    assert_eq!(bed.gateway.count(), 7);
    assert_eq!(bed.git(&["rev-list", "--count", "main..muleteer/m"]), "2\n");
}
