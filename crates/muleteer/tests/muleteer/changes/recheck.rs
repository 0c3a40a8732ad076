//! Saved checks, on a tree that has changed between two passes.

use serde_json::json;

use super::{agent, write};
use crate::bed::{Bed, Ran, eventually, of_steps};

/// Runs the first `steps` of `script`, as the run `r`.
fn pause_after(bed: &Bed, steps: &str, script: &[String], flags: &[&str]) {
    let script = format!("await {}; await agent('last')", script.join("; await "));
    bed.run(&script, &[&["--run", "r", "--max-steps", steps], flags].concat()).json(4);
}

fn resume(bed: &Bed) -> Ran {
    bed.cli(&["resume", "r", "--max-steps", "9", "--json"])
}

fn checked(label: &str, prompt: &str, check: &str) -> String {
    agent(label, prompt, &format!("contract: {{checks: [{check}]}}"))
}

#[test]
fn a_check_that_others_broke_has_its_step_run_again() {
    for check in ["'grep good code'", "{kind: 'regex-present', path: 'code', param: 'good'}"] {
        let bed = Bed::new();
        let kept = checked("kept", &write("other", "other"), "'test -s other'");
        pause_after(&bed, "2", &[kept, checked("mend", &write("code", "good"), check)], &[]);
        bed.write("code", "broken");
        let ran = resume(&bed);
        assert_eq!(of_steps(&ran.json(0), "/status"), json!(["reused", "ok", "ok"]));
        assert_eq!(bed.read("code"), "good");
        assert!(ran.stderr.contains("in the project since the run last worked: code\n"), "{ran}");
        assert!(ran.stderr.contains("step mend runs again, because now the check"), "{ran}");
    }
}

#[test]
fn a_run_that_is_stopped_while_it_checks_again_is_interrupted() {
    let bed = Bed::new();
    let check = "if test -e slow; then touch begun; sleep 600; fi";
    bed.cli(&["task", "look", "--check", check, "--run", "r", "--json"]).json(0);
    bed.write("slow", "");
    let live = bed.start(&["resume", "r", "--json"]);
    eventually("the check to begin", || bed.path("begun").exists().then_some(()));
    bed.cli(&["stop", "r"]);
    assert_eq!(live.wait().json(130)["status"], "interrupted");
}
