//! Unusual folders to copy, and unusual places to copy them to.

use serde_json::json;

use super::{Project, runs};

#[test]
fn links_and_half_tracked_folders_arrive_and_lead_nowhere_into_the_project() {
    let project = Project::new();
    project.write("node_modules/.gitkeep", "").write("lib/code", "old\n").write("web/page", "");
    project.commit().write("../home/shared/dep", "shared\n").write("../sibling/file", "beside\n");
    project.sh("ln -s $PWD/lib node_modules/absolute; ln -s ../../sibling node_modules/sibling
                ln -s $HOME/shared web/node_modules");
    let command = "echo new > lib/code; echo more >> web/node_modules/dep
                   cat node_modules/absolute/code node_modules/sibling/file web/node_modules/dep";
    let script = format!("return await agent({}, {{isolation: 'worktree'}})", json!(runs(command)));
    project.workflow(&script);
    let run =
        project.sparing("../home/shared", || project.muleteer(&["run", "w", "--json"])).json(0);
    assert_eq!(run["result"].as_str().map(str::trim), Some("new\nbeside\nshared\nmore"));
}

#[test]
fn a_link_of_the_last_release_is_replaced_and_what_has_gone_comes_back() {
    let project = Project::new();
    project.write(".gitignore", "node_modules/\n").workflow("throw new Error('later')").commit();
    project.write("node_modules/dep", "one\n");
    let run = project
        .muleteer(&["run", "w", "--worktree", "--keep-worktree", "--run", "w", "--json"])
        .json(1);
    let tree = run["worktree"]["path"].as_str().unwrap().replace("$BED", "..");
    project.sh(&format!("rm -rf {tree}/node_modules; ln -s $PWD/node_modules {tree}/"));

    let steps = [
        "echo two >> node_modules/dep; cat node_modules/dep; rm -r node_modules",
        "cat node_modules/dep",
    ];
    let [first, second] = steps.map(|command| json!(runs(command)));
    project.workflow(&format!(
        "return [await agent({first}), await agent({second})].map(it => it.trim())"
    ));
    let run = project.sparing("node_modules", || project.muleteer(&["resume", "w", "--json"]));
    assert_eq!(run.json(0)["result"], json!(["one\ntwo", "one"]));
    assert_eq!(project.changed_by("w"), "");
}
