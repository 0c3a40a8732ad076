//! A finished run that is started again under its name.

use serde_json::{Value, json};

use crate::bed::{Bed, eventually, of_steps};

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
