//! `task --check`, and an agent that changes tests.

use muleteer_sim::Request;

use super::bash;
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
