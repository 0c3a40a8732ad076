//! An agent's git commands in a checkout that holds the user's uncommitted work.

use muleteer_sim::{Reply, Request};
use serde_json::json;

use crate::bed::Bed;

/// A dirty checkout, and a model that runs each of `commands` in a call of its own.
fn bed_running(commands: &'static [&'static str]) -> Bed {
    let bed = Bed::with(|request: &Request| match commands.get(request.tool_results().len()) {
        Some(command) => Reply::call("bash", json!({ "command": command })),
        None => Reply::text("done"),
    });
    bed.write("src/theirs", "1\n").write("src/own", "1\n").write(".gitignore", "*.log\n").commit();
    bed.write("src/theirs", "stashed\n").git(&["stash"]);
    bed.write("src/theirs", "edited\n").write("src/draft", "draft\n").write("kept.log", "log\n");
    bed
}

/// Runs a task, and gives what each command told the model. The user's work must be as it was.
#[track_caller]
fn told(bed: &Bed, flags: &[&str]) -> Vec<String> {
    bed.cli(&[&["task", "Go", "--json"], flags].concat()).json(0);
    let files = ["src/theirs", "src/draft", "kept.log"].map(|file| bed.read(file));
    assert_eq!(files, ["edited\n", "draft\n", "log\n"]);
    assert_eq!(bed.git(&["show", "stash:src/theirs"]), "stashed\n");
    let results = bed.gateway.requests().last().unwrap().tool_results();
    results.into_iter().map(|result| result.text).collect()
}

#[test]
fn a_slip_that_would_discard_the_user_s_work_is_refused() {
    let bed =
        bed_running(&["git checkout -- .", "git stash -qu", "git stash drop", "git stash pop -q"]);
    let told = told(&bed, &[]);
    assert!(told[0].contains("did not make, in src/theirs;"), "{told:?}");
    assert!(told[2].contains("did not make, in src/draft, src/theirs;"), "{told:?}");
    assert_eq!([&told[1], &told[3]], ["[No output]"; 2]);
}

#[test]
fn an_agent_can_take_back_its_own_work() {
    let bed = bed_running(&[
        "echo 2 > src/own; mkdir made; touch made/file",
        "git restore src/own && git clean -qfd made",
        "echo 3 > src/own",
        "git stash push -q src/own",
        "git stash drop -q",
        "echo 4 > src/own && git add src/own",
        "git checkout -q HEAD src/own",
        "git switch -qc topic && git switch -q main",
    ]);
    assert_eq!(told(&bed, &[]), ["[No output]"; 8]);
    assert_eq!(bed.git(&["status", "--short"]), " M src/theirs\n?? src/draft\n");
}

#[test]
fn work_that_an_agent_stages_or_commits_is_still_the_user_s() {
    let bed = bed_running(&[
        "git add src",
        "echo more >> src/theirs; echo more >> src/draft",
        "git reset --hard",
        "git commit -qm all",
        "git reset --hard HEAD~1",
        "git restore src",
    ]);
    let told = told(&bed, &[]);
    for refusal in [&told[2], &told[4]] {
        assert!(refusal.contains("did not make, in src/draft, src/theirs;"), "{told:?}");
    }
}

#[test]
fn a_run_in_a_worktree_can_discard_anything_there() {
    let bed = bed_running(&["echo 2 > src/theirs; git reset -q --hard && git clean -qfdx"]);
    assert_eq!(told(&bed, &["--worktree"]), ["[No output]"]);
}
