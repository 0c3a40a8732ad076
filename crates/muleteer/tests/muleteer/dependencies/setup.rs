//! `[worktree] setup`.

use serde_json::json;

use super::{Project, assert_ok, runs};

fn table(setup: &str) -> String {
    format!("[worktree]\nsetup = {}\n", json!(setup))
}

fn project(setup: &str) -> Project {
    let project = Project::new();
    project.write("Gemfile", "one\n").write("Gemfile.lock", "locked\n").commit();
    project.write("node_modules/the-users", "").settings(&table(setup));
    project
}

#[test]
fn it_runs_once_for_all_steps_and_again_for_a_new_manifest_and_is_no_work() {
    let project = project("cat Gemfile >> gems.log; echo changed > Gemfile.lock");
    let [look, edit] =
        ["cat gems.log Gemfile.lock; ls", "echo two > Gemfile"].map(|it| json!(runs(it)));
    project.workflow(&format!(
        "const look = () => agent({look})
         const first = await parallel([look, look, look]); await agent({edit})
         return [...first, await look()].map(it => it.trim().replaceAll('\\n', ' '))"
    ));
    let run = project.muleteer(&["run", "w", "--worktree", "--run", "w", "--json"]).json(0);
    let [once, twice] =
        ["one", "one two"].map(|it| format!("{it} locked Gemfile Gemfile.lock gems.log"));
    assert_eq!(run["result"], json!([once, once, once, twice]));
    assert!(!run["steps"].to_string().contains("Gemfile.lock\""), "{run:#}");
    assert_eq!(project.changed_by("w"), "Gemfile");
}

#[test]
fn it_is_sandboxed_and_its_failure_stops_the_step_before_a_model_is_asked() {
    let project = project("true");
    let outside = project.path("escaped");
    project.settings(&table(&format!("echo no gems; touch '{}'", outside.display())));
    let ran = project.muleteer(&["task", "Go", "--worktree", "--run", "w"]);
    assert_eq!((ran.exit, outside.exists(), project.prompts().len()), (Some(1), false, 0), "{ran}");
    for words in ["`echo no gems; touch", "no gems\n", "correct `setup` under [worktree]"] {
        assert!(ran.stderr.contains(words), "{ran}");
    }
    project.settings(&table("true"));
    assert_ok(&project.muleteer(&["resume", "w"]));
}

#[test]
fn a_projects_own_counts_only_once_it_is_trusted() {
    let project = project("true");
    project.settings("").write(".muleteer/config.toml", table("touch made"));
    assert_eq!(project.in_worktree("before", "ls | xargs"), "Gemfile Gemfile.lock node_modules");
    assert_ok(&project.muleteer(&["trust"]));
    assert_eq!(project.in_worktree("after", "ls | xargs"), "Gemfile Gemfile.lock made");
}
