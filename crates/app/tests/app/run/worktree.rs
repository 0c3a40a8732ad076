//! A run on a branch of its own.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use muleteer_app::run::Choices;
use muleteer_app::view::runs;
use muleteer_core::RunStatus;
use muleteer_sim::Reply;
use serde_json::json;

use super::{
    LiveProject, RUN, agent, bash, in_worktree, script, starting_at, statuses, worktree_of,
};

/// For scripts: a prompt that has the model write `path`, and that requires it.
const WRITES: &str = "const writes = (path, content = 'x') =>
    `@@tool write ${JSON.stringify({ path, content })}@@\\nDRIVER-ARTIFACTS: ${path}`\n";

fn project_with(body: &str) -> LiveProject {
    let project = LiveProject::new();
    let root = format!("const ROOT = {}\n", json!(project.path("")));
    project.write(".gitignore", "out/\n");
    project.workflow(&format!("{root}{WRITES}{body}")).commit();
    project
}

#[test]
fn a_failed_run_keeps_its_worktree_and_resumes_there() {
    let project = project_with("await agent(writes(`${ROOT}/a.txt`)); throw new Error('no')");
    let run = project.run(in_worktree()).failed();
    assert_eq!(fs::read_to_string(worktree_of(&run).join("a.txt")).unwrap(), "x");

    let script = project.read(".claude/workflows/w.js");
    let script = script.replace("throw new Error('no')", "await agent(writes('b.txt'))");
    project.write(".claude/workflows/w.js", script);
    assert_eq!(statuses(&project.resume(Choices::default()).ok()), json!(["reused", "ok"]));
    assert_eq!(project.git(&["diff", "--name-only", "main", "muleteer/r"]), "a.txt\nb.txt\n");
}

#[test]
fn from_goes_on_from_the_branch_and_fresh_leaves_it_alone() {
    let project = project_with(
        "await agent(writes(`${ROOT}/a.txt`), { label: 'first' })
         await agent(writes('out/r/kept.txt'), { label: 'second' })
         await agent(writes('b.txt', args.b), { label: 'last' })",
    );
    let job = |b: &str| script("w", Some(json!({"b": b})));
    project.start(job("1"), in_worktree()).ok();
    assert_eq!(project.read("out/r/kept.txt"), "x");
    for (b, choices) in [("2", in_worktree()), ("3", Choices::default())] {
        let again = project.start(job(b), starting_at("last", choices)).ok();
        assert_eq!(statuses(&again), json!(["reused", "reused", "ok"]));
    }
    let fresh = project.drive(|| project.claim(job("4"), in_worktree(), true)).ok();
    assert_eq!(fresh["worktree"]["branch"], "muleteer/r-2");
    assert_eq!(project.git(&["show", "muleteer/r:a.txt", "muleteer/r:b.txt"]), "x3");
}

#[test]
fn work_that_git_ignores_keeps_the_worktree() {
    let project = project_with("await agent(writes('out/report.md'))");
    assert!(worktree_of(&project.run(in_worktree()).ok()).join("out/report.md").is_file());
}

#[test]
fn it_starts_from_the_users_files_and_commits_only_the_agents_work() {
    let project = project_with(&format!("await {}", agent("copy", &bash("cp mine theirs"), "")));
    project.write("mine", "uncommitted");
    let run = project.run(in_worktree()).ok();
    assert!(run["worktree"]["path"].is_null(), "{run}");
    assert_eq!(project.git(&["diff", "--name-only", "main", "muleteer/r"]), "theirs\n");
    assert_eq!(project.git(&["show", "muleteer/r:theirs"]), "uncommitted");
    let trailers = project.git(&["log", "-1", "--format=%(trailers)", "muleteer/r"]);
    let start = "Muleteer-Run: r\nMuleteer-Step: copy\nMuleteer-Route: ";
    assert!(trailers.starts_with(start), "{trailers}");
}

#[test]
fn a_steps_worktree_says_what_it_lacks_and_keeps_ignored_output_through_a_retry() {
    let has_failed = AtomicBool::new(false);
    let project = LiveProject::with(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "mkdir out; echo made > out/report"})),
        _ if !has_failed.swap(true, Ordering::Relaxed) => Reply::error(503, "busy").retry_after(0),
        _ => Reply::text("done"),
    });
    project.write(".gitignore", "out/\n");
    project.workflow("await agent('make', { isolation: 'worktree' })").commit();
    project.write("mine", "x");
    let ended = project.run(Choices::default());
    assert!(ended.notices.contains("without the uncommitted changes to mine"), "{ended:?}");
    let report = worktree_of(&ended.ok()["steps"][0]).join("out/report");
    assert_eq!(fs::read_to_string(report).unwrap(), "made\n");
}

#[test]
fn a_run_whose_work_cannot_be_committed_fails_until_it_can() {
    let project = project_with("await agent(writes('a.txt'))");
    project.write(".git/info/attributes", "a.txt filter=broken\n");
    project.git(&["config", "filter.broken.required", "true"]);
    let run = project.run(in_worktree()).failed();
    assert!(run["error"]["message"].as_str().unwrap().contains("could not be committed"), "{run}");
    assert_eq!(runs::report(&project.app(), RUN).unwrap().status, RunStatus::Failed);

    project.write(".git/info/attributes", "");
    project.resume(Choices::default()).ok();
    assert_eq!(project.git(&["show", "muleteer/r:a.txt"]), "x");
}
