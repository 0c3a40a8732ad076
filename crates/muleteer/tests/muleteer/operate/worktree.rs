//! `--worktree`.

use muleteer_sim::Reply;
use serde_json::json;

use super::WRITES;
use crate::bed::{Bed, of_steps};

fn bed_with(body: &str) -> Bed {
    let bed = Bed::new();
    let root = format!("const ROOT = {}\n", json!(bed.path("")));
    bed.write(".gitignore", "node_modules/\nout/\n");
    bed.workflow(&format!("{root}{WRITES}{body}")).commit();
    bed
}

#[test]
fn the_work_lands_on_a_branch_that_merges_as_told() {
    let bed = bed_with(
        r#"await agent(writes(`${ROOT}/src/a.txt`))
           return await agent(`@@tool bash {"command": "cat node_modules/dep.js"}@@ @@echo@@\nDRIVER-READ-SCOPE: src`)"#,
    );
    bed.write("node_modules/dep.js", "installed");
    let ran = bed.cli(&["run", "w", "--worktree", "--sandbox", "--run", "one"]);
    assert_eq!((ran.exit, ran.stdout.trim()), (Some(0), "installed"), "{ran}");
    assert!(ran.stderr.contains("`git merge muleteer/one`"), "{ran}");
    assert_eq!(bed.git(&["status", "--porcelain"]), "");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/one"]), "src/a.txt\n");
    let branch = &bed.cli(&["status", "one", "--json"]).json(0)["worktree"];
    assert_eq!(branch, &json!({"branch": "muleteer/one", "path": null, "unmerged": true}));
}

#[test]
fn a_failed_run_keeps_its_worktree_and_resumes_there() {
    let bed = bed_with("await agent(writes(`${ROOT}/a.txt`)); throw new Error('no')");
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(1);
    let folder = run["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    assert_eq!(bed.read(&format!("{folder}/a.txt")), "x");

    let script = bed.read(".claude/workflows/w.js");
    bed.write(
        ".claude/workflows/w.js",
        script.replace("throw new Error('no')", "await agent(writes('b.txt'))"),
    );
    let run = bed.cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(of_steps(&run, "/status"), json!(["reused", "ok"]));
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/r1"]), "a.txt\nb.txt\n");
}

#[test]
fn from_goes_on_from_the_branch_and_fresh_leaves_it_alone() {
    let bed = bed_with(
        "await agent(writes(`${ROOT}/a.txt`), { label: 'first' })
         await agent(writes('out/one/kept.txt'), { label: 'second' })
         await agent(writes('b.txt', args.b), { label: 'last' })",
    );
    let run = |flags: &[&str]| {
        bed.cli(&[&["run", "w", "--run", "one", "--json"], flags].concat()).json(0)
    };
    run(&["--worktree", "--arg", "b=1"]);
    assert_eq!(bed.read("out/one/kept.txt"), "x");
    for flags in [&["--worktree", "--arg", "b=2"][..], &["--arg", "b=3"]] {
        let again = run(&[&["--from", "last"], flags].concat());
        assert_eq!(of_steps(&again, "/status"), json!(["reused", "reused", "ok"]));
    }
    assert_eq!(
        run(&["--worktree", "--fresh", "--arg", "b=4"])["worktree"]["branch"],
        "muleteer/one-2"
    );
    assert_eq!(bed.git(&["show", "muleteer/one:a.txt", "muleteer/one:b.txt"]), "x3");
}

#[test]
fn work_that_git_ignores_keeps_the_worktree() {
    let bed = bed_with("await agent(writes('out/report.md'))");
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(0);
    let folder = run["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    assert!(bed.path(&folder).join("out/report.md").is_file());
}

#[test]
fn eight_at_once_do_not_collide_and_need_no_identity() {
    let bed = bed_with("await agent(writes('same.txt', args))");
    bed.write("../home/.gitconfig", "[user]\nuseConfigOnly = true\n");
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let runs = names.map(|name| {
        bed.start(&["run", "w", "--worktree", "--json", "--run", name, "--args", name])
    });
    for (name, run) in names.into_iter().zip(runs) {
        run.wait().json(0);
        assert_eq!(bed.git(&["show", &format!("muleteer/{name}:same.txt")]), name);
    }
}

#[test]
fn it_needs_a_repository() {
    let bed = Bed::new();
    let refusal = bed.run("await agent('a')", &["--worktree"]).json(2);
    assert!(refusal["error"]["message"].as_str().unwrap().ends_with("is not a git repository"));
}

#[test]
fn a_step_can_commit_there_and_have_a_worktree_of_its_own() {
    let bed = bed_with(
        r#"await agent('@@tool bash {"command": "echo a > a.txt && git add a.txt && git commit -qm mine"}@@')
           return agent('@@tool bash {"command": "cat a.txt"}@@ @@echo@@', { isolation: 'worktree' })"#,
    );
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(0);
    assert_eq!(run["result"].as_str().map(str::trim), Some("a"));
    assert_eq!(bed.git(&["log", "--format=%s", "muleteer/r1"]), "mine\nstart\n");
}

fn bash(command: &str) -> String {
    json!(format!("@@tool bash {}@@ @@echo@@", json!({ "command": command }))).to_string()
}

#[test]
fn it_starts_from_the_users_files_and_commits_only_the_agents_work() {
    let bed = bed_with(&format!("await agent({}, {{ label: 'copy' }})", bash("cp mine theirs")));
    bed.write("mine", "uncommitted");
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(0);
    assert!(run["worktree"]["path"].is_null(), "{run}");
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/r1"]), "theirs\n");
    assert_eq!(bed.git(&["show", "muleteer/r1:theirs"]), "uncommitted");
    let trailers = bed.git(&["log", "-1", "--format=%(trailers)", "muleteer/r1"]);
    assert!(
        trailers.starts_with("Muleteer-Run: r1\nMuleteer-Step: copy\nMuleteer-Route: "),
        "{trailers}"
    );
}

#[test]
fn a_steps_committed_work_is_merged_from_its_branch_and_its_worktree_goes() {
    let build = bash("echo part > part && git add -A && git commit -qm part");
    let bed = bed_with(&format!(
        "await agent({build}, {{ label: 'build', isolation: 'worktree' }}); await agent({})",
        bash("git merge -q muleteer-r1-build")
    ));
    bed.write("mine", "uncommitted");
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(0);
    assert_eq!(run["steps"][0]["worktree"], json!({"path": null, "branch": "muleteer-r1-build"}));
    assert_eq!(bed.git(&["diff", "--name-only", "main", "muleteer/r1"]), "part\n");
    assert_eq!(bed.git(&["worktree", "list"]).lines().count(), 1);

    bed.git(&["merge", "--quiet", "muleteer/r1"]);
    bed.cli(&["prune", "--older-than", "0d", "--yes", "--json"]).json(0);
    assert_eq!(bed.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main\n");
}

#[test]
fn a_steps_worktree_says_what_it_lacks_and_keeps_ignored_output_through_a_retry() {
    let has_failed = std::sync::atomic::AtomicBool::new(false);
    let bed = Bed::with(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "mkdir out; echo made > out/report"})),
        _ if !has_failed.swap(true, std::sync::atomic::Ordering::Relaxed) => {
            Reply::error(503, "busy").retry_after(0)
        }
        _ => Reply::text("done"),
    });
    bed.write(".gitignore", "out/\n");
    bed.workflow("await agent('make', { isolation: 'worktree' })").commit().write("mine", "x");
    let ran = bed.cli(&["run", "w"]);
    assert!(ran.stderr.contains("without the uncommitted changes to mine"), "{ran}");
    let run = bed.cli(&["status", "r1", "--json"]).json(0);
    let folder = run["steps"][0]["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    assert_eq!(bed.read(&format!("{folder}/out/report")), "made\n");
}

#[test]
fn a_run_whose_work_cannot_be_committed_fails_until_it_can() {
    let bed = bed_with("await agent(writes('a.txt'))");
    bed.write(".git/info/attributes", "a.txt filter=broken\n");
    bed.git(&["config", "filter.broken.required", "true"]);
    let run = bed.cli(&["run", "w", "--worktree", "--json"]).json(1);
    assert!(run["error"]["message"].as_str().unwrap().contains("could not be committed"), "{run}");
    assert_eq!(bed.cli(&["status", "r1", "--json"]).json(0)["status"], "failed");

    bed.write(".git/info/attributes", "");
    bed.cli(&["resume", "r1", "--json"]).json(0);
    assert_eq!(bed.git(&["show", "muleteer/r1:a.txt"]), "x");
}
