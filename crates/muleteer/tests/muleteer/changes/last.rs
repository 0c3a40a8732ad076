//! `last`, in every command that takes a run.

use muleteer_sim::Latch;

use crate::bed::Bed;
use crate::mission::project_for_hosts;

#[track_caller]
fn says(bed: &Bed, command: &str, part: &str) {
    let ran = bed.cli(&command.split(' ').collect::<Vec<_>>()).to_string();
    assert!(ran.contains(part), "`{command}` does not say {part:?}:\n{ran}");
}

#[test]
fn it_is_this_project_s_latest_run_and_is_called_by_its_own_name() {
    let bed = Bed::new();
    says(&bed, "status last", "this project has no run yet");
    bed.cli(&["task", "@@say old@@", "--run", "older"]);
    bed.cli(&["task", "@@say fresh@@", "--run", "newer"]);
    bed.write("../elsewhere/x", "");
    bed.launch(bed.command(&["task", "Hi."]).current_dir(bed.path("../elsewhere"))).wait();

    for command in ["status", "resume", "watch", "stop", "report", "diff", "undo", "apply"] {
        assert_eq!(bed.cli(&[command, "last", "--json"]).json(0)["run"], "newer", "{command}");
    }
    assert!(bed.path("muleteer-newer.html").exists());
    says(&bed, "stop last", "run newer was not running");
    says(&bed, "logs last", "[exit 0]");
    says(&bed, "logs last zebra", "run newer has no step");
    says(&bed, "mission show last", "run newer is not a mission");
    says(&bed, "resume last --detach", "muleteer stop newer");
    says(&bed, "watch last", "[exit 0]");
}

#[test]
fn it_names_a_mission_too() {
    let latch = Latch::new();
    latch.release();
    let bed = project_for_hosts(&latch);
    bed.cli(&["mission", "start", "Ask me", "--run", "m", "--json"]).json(4);
    says(&bed, "mission apply last", "mission m is not complete");
    says(&bed, "mission accept last zebra", "`muleteer mission show m`");
    assert_eq!(bed.cli(&["mission", "answer", "last", "Addition", "--json"]).json(0)["run"], "m");
    assert_eq!(bed.cli(&["mission", "packet", "last", "add", "--json"]).json(0)["mission"], "m");
    says(&bed, "mission cancel last", "mission m is complete");
}
