//! A finished run that is started again under its name.

use serde_json::{Value, json};

use super::{agent, write};
use crate::bed::{Bed, META, eventually, of_steps};

const REVIEW: &str = "return await agent('review @@count@@')";

fn project() -> Bed {
    let bed = Bed::new();
    bed.write("code.txt", "good\n").workflow(REVIEW).commit();
    bed
}

fn review(bed: &Bed, flags: &[&str]) -> Value {
    bed.cli(&[&["run", "w", "--run", "pr", "--json"], flags].concat()).json(0)
}

#[test]
fn a_nightly_check_fails_once_a_commit_has_broken_the_build() {
    for flags in [&[][..], &["--worktree"]] {
        let bed = project();
        let task = ["task", "look", "--check", "grep good code.txt", "--run", "nightly", "--json"];
        let nightly = || bed.cli(&[&task, flags].concat());
        nightly().json(0);
        assert_eq!(of_steps(&nightly().json(0), "/status"), json!(["reused"]));

        bed.write("code.txt", "broken\n").commit();
        let ran = nightly();
        let why = "run nightly starts afresh, because files have changed since it ended: code.txt";
        assert_eq!(ran.json(1)["started_afresh"], why);
        assert!(ran.stderr.contains(why), "{ran}");
    }
}

#[test]
fn a_nightly_check_fails_once_an_ignored_file_has_broken_it() {
    let bed = project();
    bed.write(".gitignore", "*.local\n").write("settings.local", "good\n").commit();
    let task = ["task", "look", "--check", "grep good settings.local", "--run", "n", "--json"];
    bed.cli(&task).json(0);
    bed.cli(&["status", "n", "--json"]).json(0);
    bed.write("settings.local", "broken\n");
    bed.cli(&task).json(1);
}

#[test]
fn a_run_with_no_snapshot_goes_by_the_times_of_files() {
    let bed = project();
    review(&bed, &[]);
    std::fs::remove_dir_all(bed.path("../home/.local/share/muleteer/snapshots")).unwrap();
    bed.workflow(&format!("{REVIEW} // edited"));
    assert_eq!(review(&bed, &[])["result"], "1");
    bed.write("code.txt", "new\n");
    assert_eq!(review(&bed, &[])["result"], "2");
}

#[test]
fn new_code_gets_a_new_review_in_the_background_too() {
    let bed = project();
    assert_eq!(review(&bed, &[])["result"], "1");
    bed.write("new.txt", "new\n");
    let started = review(&bed, &["--detach"]);
    assert!(started["started_afresh"].as_str().unwrap().ends_with(": new.txt"), "{started}");
    let status = || bed.cli(&["status", "pr", "--json"]).json(0);
    let ended = eventually("the run to end", || Some(status()).filter(|it| it["status"] == "ok"));
    assert_eq!(ended["result"], "2");
    assert!(bed.cli(&["logs", "pr"]).stdout.contains("starts afresh"));
    assert_eq!(review(&bed, &[])["result"], "2");
}

#[test]
fn edits_to_the_workflow_itself_and_touched_files_reuse_answers() {
    let bed = project();
    let child = |more: &str| format!("{}{REVIEW}\n{more}", META.replace("'w'", "'child'"));
    let main =
        |more: &str| format!("{META}return await workflow({{scriptPath: 'lib/child.js'}})\n{more}");
    let run = || bed.cli(&["run", "main.js", "--run", "pr", "--json"]).json(0)["result"].clone();
    bed.write("lib/child.js", child("")).write("main.js", main(""));
    assert_eq!(run(), "1");
    bed.write("lib/child.js", child("// edited")).write("main.js", main("// edited"));
    bed.write(".claude/agents/new.md", "---\nname: new\ndescription: new\n---\nBe new.\n");
    bed.write("code.txt", "good\n");
    assert_eq!(run(), "1");
    bed.write("lib/code.js", "export const meta = { name: 'no workflow' }\n");
    assert_eq!(run(), "2");
}

#[test]
fn a_range_reuses_answers_and_so_does_the_pass_after_it() {
    let bed = project();
    bed.workflow(
        "return [await agent('@@count@@', {label: 'a'}), await agent('@@count@@', {label: 'two'})]",
    );
    review(&bed, &[]);
    bed.write("code.txt", "changed\n");
    assert_eq!(review(&bed, &["--from", "two"])["result"], json!(["1", "3"]));
    bed.write("code.txt", "changed again\n");
    assert_eq!(review(&bed, &[])["result"], json!(["1", "3"]));
}

#[test]
fn the_runs_own_work_is_no_change_whether_committed_merged_undone_or_deleted() {
    let statuses = |bed: &Bed, flags| of_steps(&review(bed, flags), "/status");
    let writer = agent("b", &write("made.txt", "made\n"), "contract: {artifacts: ['made.txt']}");
    let script = format!("await agent('read'); await {writer}");

    let bed = project();
    bed.workflow(&script);
    review(&bed, &[]);
    assert_eq!(bed.cli(&["undo", "pr"]).exit, Some(0));
    assert_eq!(statuses(&bed, &[]), json!(["reused", "ok"]));
    bed.commit();
    assert_eq!(statuses(&bed, &[]), json!(["reused", "reused"]));
    std::fs::remove_file(bed.path("made.txt")).unwrap();
    assert_eq!(statuses(&bed, &[]), json!(["reused", "ok"]));

    let bed = project();
    bed.workflow(&script).commit();
    review(&bed, &["--worktree"]);
    bed.git(&["merge", "--quiet", "muleteer/pr"]);
    assert_eq!(statuses(&bed, &["--worktree"]), json!(["reused", "reused"]));
}

#[test]
fn files_that_its_output_is_sent_to_are_no_change() {
    let bed = project();
    for redirection in ["> first.md 2> log", ">> second.md 2>> log", ""] {
        let line = format!("exec \"$0\" run w --run pr {redirection}");
        let mut shell = bed.sealed("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_muleteer")]).env("ACME_KEY", crate::bed::KEY);
        assert_eq!(bed.launch(&mut shell).wait().exit, Some(0));
    }
    assert_eq!([bed.read("first.md"), bed.read("second.md")], ["1\n", "1\n"]);
    assert_eq!(bed.prompts().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn nor_are_files_that_its_output_is_piped_into() {
    let bed = project();
    for log in ["first.log", "second.log"] {
        let run = format!("until [ -e {log} ]; do :; done; \"$0\" run w --run pr");
        let line = format!("({run}) | cat | tee {log}");
        let mut shell = bed.sealed("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_muleteer")]).env("ACME_KEY", crate::bed::KEY);
        assert_eq!(bed.launch(&mut shell).wait().stdout, "1\n");
    }
}
