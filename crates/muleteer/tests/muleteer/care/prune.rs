//! `prune`.

use std::fs;

use super::{JOURNAL, each, ok, refused, runs};
use crate::bed::Bed;

const ALL: &str = "prune --older-than 0d --yes";
const WRITES: &str = r#"@@tool write {"path": "a.txt", "content": "x"}@@"#;

#[test]
fn old_runs_go_once_that_is_confirmed_and_leave_no_trace() {
    let bed = Bed::new();
    ok(&bed, "task unmistakable --run a");
    ok(&bed, "task unmistakable --run a --fresh");
    assert!(each(&ok(&bed, "prune --older-than 1d --yes")["removed"], "run").is_empty());
    assert_eq!(each(&ok(&bed, "prune --older-than 0d --dry-run")["removed"], "run"), ["a", "a"]);
    assert!(refused(&bed, "prune --older-than 0d").contains("pass --yes"));
    assert!(refused(&bed, "prune --older-than 30").contains("such as 12h"));
    assert_eq!(runs(&bed), "a");

    assert_eq!(each(&ok(&bed, ALL)["removed"], "run"), ["a", "a"]);
    assert_eq!(runs(&bed), "");
    assert!(
        !String::from_utf8_lossy(&fs::read(bed.path(JOURNAL)).unwrap()).contains("unmistakable")
    );
    assert_eq!(ok(&bed, "task next")["run"], "r3");
}

#[test]
fn a_run_is_kept_until_its_branch_is_merged() {
    let bed = Bed::new();
    bed.workflow(&format!("await agent(`{WRITES}`)")).commit();
    ok(&bed, "run w --worktree --keep-worktree");
    assert!(each(&ok(&bed, ALL)["kept"], "reason")[0].ends_with("holds work that is not merged"));

    bed.git(&["merge", "--quiet", "muleteer/r1"]);
    assert_eq!(each(&ok(&bed, ALL)["removed"], "run"), ["r1"]);
    assert_eq!(bed.git(&["branch"]), "* main\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_steps_worktree_is_kept_for_a_file_that_git_ignores() {
    let bed = Bed::new();
    bed.write(".gitignore", "a.txt\n");
    bed.workflow(&format!("await agent(`{WRITES}`, {{ isolation: 'worktree' }})")).commit();
    ok(&bed, "run w");
    assert_eq!(each(&ok(&bed, ALL)["kept"], "run"), ["r1"]);

    bed.write("a.txt", "x");
    assert_eq!(each(&ok(&bed, ALL)["removed"], "run"), ["r1"]);
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_locked_worktree_is_kept() {
    let bed = Bed::new();
    bed.workflow("await agent('nothing')").commit();
    let run = ok(&bed, "run w --keep-worktree");
    let folder = run["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    bed.git(&["worktree", "lock", &folder]);
    assert!(each(&ok(&bed, ALL)["kept"], "reason")[0].ends_with("is locked"));
    bed.git(&["worktree", "unlock", &folder]);
    assert_eq!(each(&ok(&bed, ALL)["removed"], "run"), ["r1"]);
}
