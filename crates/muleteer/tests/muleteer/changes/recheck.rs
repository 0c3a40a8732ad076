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
fn a_finished_task_does_not_end_ok_on_a_check_that_stays_broken() {
    let bed = Bed::new();
    bed.write("code", "good");
    bed.cli(&["task", "look", "--check", "grep good code", "--run", "r", "--json"]).json(0);
    bed.write("code", "broken");
    resume(&bed).json(1);
    resume(&bed).json(1);
}

#[test]
fn a_required_file_must_still_match_its_schema() {
    let bed = Bed::new();
    let contract = "contract: {artifacts: ['a.json'], schema: {type: 'array'}}";
    pause_after(&bed, "1", &[agent("list", &write("a.json", "[1]"), contract)], &[]);
    bed.write("a.json", "{}");
    resume(&bed).json(0);
    assert_eq!(bed.read("a.json"), "[1]");
}

#[test]
fn checks_run_again_only_if_the_tree_has_changed() {
    let bed = Bed::new();
    let check = "'echo >> $TMPDIR/runs'";
    pause_after(&bed, "2", &[checked("a", "one", check), checked("b", "two", check)], &[]);
    resume(&bed).json(0);
    assert_eq!(bed.read("../tmp/runs").len(), 2);
    bed.write("notes", "mine");
    assert_eq!(of_steps(&resume(&bed).json(0), "/status"), json!(["reused", "reused", "reused"]));
    assert_eq!(bed.read("../tmp/runs").len(), 3);
}

#[test]
fn a_check_that_a_later_step_broke_on_purpose_stands() {
    let bed = Bed::new();
    bed.write("code", "old").commit();
    let red = checked("red", &write("test.sh", "grep new code"), "'! sh test.sh'");
    pause_after(&bed, "2", &[red, checked("green", &write("code", "new"), "'sh test.sh'")], &[]);
    bed.write("notes", "mine").write("code", "new, and mine");
    assert_eq!(of_steps(&resume(&bed).json(0), "/status"), json!(["reused", "reused", "ok"]));
    assert_eq!(bed.read("code"), "new, and mine");
}

#[test]
fn a_later_steps_work_does_not_excuse_what_others_broke_in_it() {
    let bed = Bed::new();
    let first = checked("first", "look", "'! grep -s broken code'");
    pause_after(&bed, "2", &[first, agent("second", &write("code", "good"), "")], &[]);
    bed.write("code", "broken");
    assert_eq!(of_steps(&resume(&bed).json(1), "/status"), json!(["blocked"]));
}

#[test]
fn a_range_does_not_hide_a_broken_check_from_the_next_pass() {
    let bed = Bed::new();
    bed.write("code", "good");
    pause_after(&bed, "1", &[checked("first", "look", "'grep good code'")], &[]);
    bed.write("code", "broken");
    let ran = bed.cli(&["resume", "r", "--max-steps", "9", "--from", "last", "--json"]);
    assert_eq!(of_steps(&ran.json(0), "/status"), json!(["reused", "ok"]));
    assert!(ran.stderr.contains("will run it again, because now the check"), "{ran}");
    resume(&bed).json(1);
}

#[test]
fn work_in_a_worktree_is_judged_there_and_not_in_the_checkout() {
    let bed = Bed::new();
    bed.write("code", "good").commit();
    let isolated = "isolation: 'worktree', contract: {checks: ['grep good code']}";
    pause_after(&bed, "1", &[agent("look", "look", isolated)], &[]);
    bed.write("code", "broken");
    assert_eq!(of_steps(&resume(&bed).json(0), "/status"), json!(["reused", "ok"]));

    let bed = Bed::new();
    bed.write("code", "old").commit();
    let mend = checked("mend", &write("code", "good"), "'grep good code'");
    pause_after(&bed, "1", &[mend], &["--worktree", "--keep-worktree"]);
    bed.write("code", "broken");
    let document = resume(&bed).json(0);
    assert_eq!(of_steps(&document, "/status"), json!(["reused", "ok"]));
    let worktree = document["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    bed.write(&format!("{worktree}/code"), "broken");
    assert_eq!(of_steps(&resume(&bed).json(0), "/status"), json!(["ok", "ok"]));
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

#[test]
fn a_check_that_names_the_project_tests_the_steps_worktree() {
    for (work, exit) in [("good", 0), ("broken", 1)] {
        let bed = Bed::new();
        bed.write("code", if work == "good" { "broken" } else { "good" }).commit();
        // Only the checkout has this file.
        bed.write("wanted", "good");
        let root = bed.path("").display().to_string();
        let check = format!("cd {root} && cmp code {root}/wanted");
        let options = format!("isolation: 'worktree', contract: {{checks: ['{check}']}}");
        let step = agent("a", &super::bash(&format!("printf {work} > code")), &options);
        bed.run(&format!("await {step}"), &[]).json(exit);
    }
}
