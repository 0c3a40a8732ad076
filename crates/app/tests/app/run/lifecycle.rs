//! What a pass opens, and in which order.

use muleteer_app::Lock;
use muleteer_app::run::mission::MissionRequest;
use muleteer_app::run::{self, Choices, Job};
use serde_json::json;

use super::{LiveProject, RUN, agent, bash, in_worktree, script};
use crate::project::{DATA, GLOBAL};

#[test]
fn a_failure_after_the_workspace_is_open_still_removes_its_worktrees() {
    let project = LiveProject::new();
    project.commit();
    let mission = Job::Mission(MissionRequest { goal: "go".to_owned(), ..Default::default() });
    let ended = project.drive(|| {
        let pass = project.claim(mission, Choices::default(), false);
        // A mission's branch is journaled once its worktree exists, and before the engine is built.
        let journal = rusqlite::Connection::open(project.path(DATA).join("journal.sqlite"));
        let refuse_branch = "CREATE TRIGGER full BEFORE INSERT ON events
            WHEN NEW.event LIKE '%branched%' BEGIN SELECT RAISE(ABORT, 'no room'); END";
        journal.unwrap().execute_batch(refuse_branch).unwrap();
        pass
    });
    assert!(ended.failed()["error"]["message"].as_str().unwrap().contains("no room"), "{ended:?}");
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_detached_run_commits_no_untracked_file_that_holds_a_key_from_a_command() {
    const KEY: &str = "printed-by-a-command-0123456789";
    let project = LiveProject::new();
    let provider = json!({
        "api": "anthropic-messages",
        "baseUrl": project.gateway.url(),
        "apiKey": format!("!echo {KEY}"),
        "models": [{"id": "small"}],
    });
    let models = json!({"providers": {"acme": provider}});
    project.write("../home/.pi/agent/models.json", models.to_string());
    project.write(GLOBAL, "programs.default.model = 'acme/small'");
    let step = agent("a", &bash("echo more >> notes; echo work > work.txt"), "");
    project.workflow(&format!("await {step}")).commit();
    project.write("notes", KEY);

    let ended = project.drive(|| {
        let parent = project.claim(script("w", None), in_worktree(), false)?;
        run::adopt(&project.app(), RUN, Lock::inherited(parent.lock().share().unwrap()))
    });
    ended.ok();
    assert_eq!(project.git(&["diff", "--name-only", "main", "muleteer/r"]), "work.txt\n");
}
