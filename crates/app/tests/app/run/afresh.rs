//! A finished run that is started again under its name.

use std::fs;

use muleteer_app::changes;
use muleteer_app::run::Choices;
use serde_json::{Value, json};

use super::{
    LiveProject, META, RUN, agent, block_on, in_worktree, script, starting_at, statuses, write,
};
use crate::project::DATA;

const REVIEW: &str = "return await agent('review @@count@@')";

fn project() -> LiveProject {
    let project = LiveProject::new();
    project.write("code.txt", "good\n");
    project.workflow(REVIEW).commit();
    project
}

fn result(project: &LiveProject) -> Value {
    project.run(Choices::default()).ok()["result"].take()
}

#[test]
fn a_check_fails_once_an_ignored_file_has_broken_it() {
    let project = project();
    project.write(".gitignore", "*.local\n").write("settings.local", "good\n");
    project.commit();
    project.task("look", "grep good settings.local").ok();
    project.write("settings.local", "broken\n");
    project.task("look", "grep good settings.local").failed();
}

#[test]
fn a_run_with_no_snapshot_goes_by_the_times_of_files() {
    let project = project();
    result(&project);
    fs::remove_dir_all(project.path(DATA).join("snapshots")).unwrap();
    project.workflow(&format!("{REVIEW} // edited"));
    assert_eq!(result(&project), "1");
    project.write("code.txt", "new\n");
    assert_eq!(result(&project), "2");
}

#[test]
fn edits_to_the_workflow_itself_and_touched_files_reuse_answers() {
    let project = project();
    let child = |more: &str| format!("{}{REVIEW}\n{more}", META.replace("'w'", "'child'"));
    let main =
        |more: &str| format!("{META}return await workflow({{scriptPath: 'lib/child.js'}})\n{more}");
    let run = || project.start(script("main.js", None), Choices::default()).ok()["result"].take();
    project.write("lib/child.js", child("")).write("main.js", main(""));
    assert_eq!(run(), "1");
    project.write("lib/child.js", child("// edited")).write("main.js", main("// edited"));
    project.write(".claude/agents/new.md", "---\nname: new\ndescription: new\n---\nBe new.\n");
    project.write("code.txt", "good\n");
    assert_eq!(run(), "1");
    project.write("lib/code.js", "export const meta = { name: 'no workflow' }\n");
    assert_eq!(run(), "2");
}

#[test]
fn a_range_reuses_answers_and_so_does_the_pass_after_it() {
    let project = project();
    project.workflow(
        "return [await agent('@@count@@', {label: 'a'}), await agent('@@count@@', {label: 'two'})]",
    );
    result(&project);
    project.write("code.txt", "changed\n");
    let ranged = project.run(starting_at("two", Choices::default()));
    assert_eq!(ranged.ok()["result"], json!(["1", "3"]));
    project.write("code.txt", "changed again\n");
    assert_eq!(result(&project), json!(["1", "3"]));
}

fn project_that_writes() -> LiveProject {
    let project = project();
    let writer = agent("b", &write("made.txt", "made\n"), "contract: {artifacts: ['made.txt']}");
    project.workflow(&format!("await agent('read'); await {writer}"));
    project
}

#[test]
fn the_runs_own_work_is_no_change_whether_undone_committed_or_deleted() {
    let project = project_that_writes();
    let again = || statuses(&project.run(Choices::default()).ok());
    again();
    let undone = block_on(changes::undo(&project.app(), RUN, None, false)).unwrap();
    assert_eq!(undone.error, None);
    project.wait_for_release();
    assert_eq!(again(), json!(["reused", "ok"]));
    project.commit();
    assert_eq!(again(), json!(["reused", "reused"]));
    fs::remove_file(project.path("made.txt")).unwrap();
    assert_eq!(again(), json!(["reused", "ok"]));
}

#[test]
fn the_runs_own_branch_is_no_change_once_merged() {
    let project = project_that_writes();
    project.commit();
    project.run(in_worktree()).ok();
    project.git(&["merge", "--quiet", "muleteer/r"]);
    assert_eq!(statuses(&project.run(in_worktree()).ok()), json!(["reused", "reused"]));
}
