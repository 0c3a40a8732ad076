use std::fs;

use serde_json::json;

use super::{agent, bash, dirty, files, fingerprint, write};
use crate::bed::{Bed, KEY, eventually};

#[test]
fn a_diff_holds_the_agents_work_alone_and_git_applies_it() {
    let bed = dirty();
    let repository =
        || bed.git(&["count-objects"]) + &format!("{:?}", fs::read(bed.path(".git/index")));
    let (before, untouched) = (fingerprint(&bed), repository());
    let prompt = write("dirty.txt", "mine\n2\n3\n4\n5\nsix\n") + &write("out/report.md", "done\n");
    let ran = bed.cli(&["task", &(prompt + &bash("rm -r notes"))]);
    let summary = "\
3 files changed:
  modified dirty.txt
  removed  notes/untracked.txt (approximate)
  added    out/report.md
warning: commands changed or removed uncommitted work, which `undo` restores, in notes/untracked.txt
hint: see the changes with `muleteer diff r1`, and take them back with `muleteer undo r1`
";
    assert!(ran.stderr.ends_with(summary), "{ran}");
    assert!(bed.cli(&["status", "last"]).stdout.contains(summary));
    assert_eq!(repository(), untouched);

    insta::assert_snapshot!(bed.cli(&["diff", "--stat"]), @r"
    modified dirty.txt  +1 -1
    removed  notes/untracked.txt (approximate)  +0 -1
    added    out/report.md  +1 -0
    3 files changed, +2 -2
    [exit 0]
    ");
    let (patch, document) =
        (bed.cli(&["diff"]).stdout, bed.cli(&["diff", "r1", "task", "--json"]).json(0));
    assert_eq!(document["patch"], patch);
    let first =
        json!({"path": "dirty.txt", "kind": "modified", "steps": ["task"], "approximate": false});
    assert_eq!(document["files"][0], first);
    assert!(!patch.contains("+mine"), "{patch}");
    bed.write("../patch", patch).git(&["apply", "--reverse", "../patch"]);
    assert_eq!(fingerprint(&bed), before);
}

#[test]
fn what_the_user_saves_during_a_command_is_approximate_and_a_live_run_has_a_diff() {
    let bed = dirty();
    let wait = bash("touch ../tmp/waiting; until test -e saved.txt; do sleep 0.01; done");
    let live = bed.start(&["task", &(write("a.txt", "a") + &wait)]);
    eventually("the command", || bed.path("../tmp/waiting").exists().then_some(()));
    assert_eq!(files(&bed.cli(&["diff", "--json"]).json(0)), ["added a.txt"]);
    assert!(bed.cli(&["undo", "r1"]).stderr.contains("already running"));
    bed.write("saved.txt", "mine");
    assert!(live.wait().stderr.contains("added    saved.txt (approximate)"));
    assert!(bed.cli(&["diff"]).stderr.contains("while a command ran: saved.txt"));
}

#[test]
fn no_secret_is_in_a_diff() {
    let bed = Bed::new();
    bed.write("config.py", format!("key = '{KEY}'\nport = 1\n"));
    bed.cli(&["task", &bash("sed -i.bak s/1$/2/ config.py; rm config.py.bak")]);
    let patch = bed.cli(&["diff"]).stdout;
    assert!(patch.contains("[redacted]") && !patch.contains(KEY), "{patch}");
    bed.cli(&["undo", "last", "--json"]).json(0);
    assert_eq!(bed.read("config.py"), format!("key = '{KEY}'\nport = 1\n"));
}

#[test]
fn what_cannot_be_shown_is_refused_with_the_reason() {
    let bed = Bed::new();
    let refusal = |arguments: &[&str]| {
        let document = bed.cli(&[arguments, &["--json"]].concat()).json(2);
        format!("{} ({})", document["error"]["message"], document["error"]["hint"])
    };
    assert!(refusal(&["diff"]).contains("no run yet"));
    bed.run(&format!("await {}", agent("writer", &write("a", "a"), "")), &[]).json(0);
    assert!(refusal(&["undo", "r1", "writr"]).contains("did you mean `writer`?"));
    fs::remove_dir_all(bed.path("../home/.local/share/muleteer/snapshots")).unwrap();
    assert!(refusal(&["undo", "r1"]).contains("has no snapshots"));
    bed.cli(&["task", "@@say hi@@", "--simulate"]);
    assert!(refusal(&["diff"]).contains("was simulated"));
}

#[test]
fn a_clean_file_that_an_agent_changes_and_commits_held_no_uncommitted_work() {
    let bed = Bed::new();
    bed.write("clean.txt", "clean\n").commit();
    let ran = bed.cli(&["task", &bash("echo more >> clean.txt; git commit -qm more clean.txt")]);
    assert!(ran.stderr.contains("modified clean.txt") && !ran.stderr.contains("warning"), "{ran}");
}
