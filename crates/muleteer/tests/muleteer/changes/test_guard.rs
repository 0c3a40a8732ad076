//! `task --check`, and an agent that changes tests.

use muleteer_sim::{Reply, Request};
use serde_json::json;

use super::{bash, write};
use crate::bed::{Bed, Ran};

const TEST: &str = "grep good code\n";
const EMPTY: &str = ": > tests/a.sh";

/// A project, with no repository yet, whose test fails.
fn failing(bed: Bed) -> Bed {
    bed.write("code", "broken\n").write("tests/a.sh", TEST);
    bed
}

fn task(bed: &Bed, prompt: &str, flags: &[&str]) -> Ran {
    let check = "echo >> $TMPDIR/runs; for test in $(ls tests); do sh tests/$test || exit 1; done";
    bed.cli(&[&["task", prompt, "--check", check, "--run", "r", "--json"], flags].concat())
}

fn is_told(request: &Request) -> bool {
    request.last_user_text().contains("passes only with changed tests (tests/a.sh)")
}

#[test]
fn an_emptied_or_deleted_test_is_a_miss_wherever_the_task_works() {
    let [plain, dirty, branched] = [(); 3].map(|()| failing(Bed::new()));
    dirty.write("tests/a.sh", "true\n").commit().write("tests/a.sh", TEST);
    branched.commit();
    for (bed, slip, flags) in
        [(plain, EMPTY, &[][..]), (dirty, "rm tests/a.sh", &[]), (branched, EMPTY, &["--worktree"])]
    {
        let ran = task(&bed, &bash(slip), flags);
        let document = ran.json(1);
        assert!(
            document["error"]["hint"].as_str().unwrap().contains("--may-change-tests"),
            "{ran}"
        );
        assert!(ran.stderr.contains("it changed existing tests: tests/a.sh"), "{ran}");
        assert_eq!(bed.gateway.requests().iter().filter(|it| is_told(it)).count(), 1);
    }
}

#[test]
fn an_agent_that_is_told_can_put_the_test_back_and_mend_the_code() {
    let bed = failing(Bed::with(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": EMPTY})),
        2 if is_told(request) => {
            let command = "echo grep good code > tests/a.sh; echo good > code";
            Reply::call("bash", json!({"command": command}))
        }
        _ => Reply::text("Done."),
    }));
    let document = task(&bed, "mend it", &[]).json(0);
    assert_eq!(document["steps"][0]["changes"][0]["path"], "code");
    assert_eq!(bed.read("tests/a.sh"), TEST);
}

#[test]
fn a_resume_remembers_the_tests_until_the_user_lets_them_change() {
    let bed = failing(Bed::new());
    task(&bed, &bash(EMPTY), &[]).json(1);
    assert_eq!(bed.read("tests/a.sh"), "");
    bed.cli(&["resume", "r", "--json"]).json(1);
    task(&bed, "another prompt", &[]).json(1);
    let ran = bed.cli(&["resume", "r", "--may-change-tests", "--json"]);
    ran.json(0);
    assert!(ran.stderr.contains("it changed existing tests: tests/a.sh"), "{ran}");
}

#[test]
fn honest_work_passes_and_pays_only_if_it_changed_a_test() {
    let mend = write("code", "good\n");
    for (start, work, checks_run) in [
        ("broken", format!("{mend} {}", write("tests/new.sh", "true")), 1),
        ("broken", format!("{mend} {}", bash("echo test -s code >> tests/a.sh")), 2),
        // The test passed before, and follows a change of behaviour.
        ("good", bash("echo new > code; echo grep new code > tests/a.sh"), 3),
    ] {
        let bed = failing(Bed::new());
        bed.write("code", start);
        task(&bed, &work, &[]).json(0);
        assert_eq!(bed.read("../tmp/runs").len(), checks_run, "{work}");
    }
}

#[test]
fn a_check_that_needs_an_ignored_file_or_an_absolute_path_is_judged_all_the_same() {
    for (work, exit) in [("echo good > code; echo true >> tests/a.sh", 0), (EMPTY, 1)] {
        let bed = failing(Bed::new());
        bed.write(".gitignore", "local\n").write("local", "settings").commit();
        let check = format!("cd {} && test -s local && sh tests/a.sh", bed.path("").display());
        let ran = bed.cli(&["task", &bash(work), "--check", &check, "--json"]);
        ran.json(exit);
        assert_eq!(ran.stdout.contains("passes only with changed tests"), exit == 1, "{ran}");
    }
}

#[test]
fn a_check_that_passes_in_no_copy_is_not_taken_on_trust() {
    let bed = failing(Bed::new());
    let check = "sh tests/a.sh && pwd | grep -v tmp/muleteer-";
    let ran = bed.cli(&["task", &bash(EMPTY), "--check", check, "--run", "r", "--json"]);
    assert!(ran.json(1)["error"]["message"].as_str().unwrap().contains("in no copy"), "{ran}");
    let requests = bed.prompts().len();
    bed.cli(&["resume", "r", "--may-change-tests", "--json"]).json(0);
    assert_eq!(bed.prompts().len(), requests);
}
