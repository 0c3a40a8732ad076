//! `--worktree`.

use serde_json::json;

use super::WRITES;
use crate::bed::Bed;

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
