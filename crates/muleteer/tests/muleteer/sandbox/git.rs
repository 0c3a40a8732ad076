//! Git among protected files: it works, or it changes nothing.

use super::*;

at_each_level!(the_gate_s_advice_for_a_stash_works, a_script_s_stash_is_not_stopped_halfway);

const WORKFLOW: &str = ".claude/workflows/x.js";

/// The user has edited a workflow and a source file, and has a draft and a `.env` file.
fn edit(bed: &Bed) {
    bed.write(WORKFLOW, "1").write("a", "1").commit();
    bed.write(WORKFLOW, "2").write("a", "2").write("draft", "2").write(".env", "2");
    fs::create_dir(bed.path(".claude/agents")).unwrap();
}

#[track_caller]
fn assert_intact(bed: &Bed) {
    assert_eq!([WORKFLOW, "a", "draft", ".env"].map(|file| bed.read(file)), ["2"; 4]);
    assert_eq!(bed.git(&["stash", "list"]), "");
}

fn the_gate_s_advice_for_a_stash_works(level: Level) {
    let bed = Bed::with(|request: &Request| {
        let command = match &request.tool_results()[..] {
            [] => "git stash -u".to_owned(),
            [refusal] => {
                let advised = refusal.text.split('`').nth(3).unwrap();
                format!("{} && cat a && ls", advised.replace("push", "push -qu"))
            }
            [_, _] => "git stash pop -q".to_owned(),
            _ => return Reply::text("done"),
        };
        Reply::call("bash", json!({ "command": command }))
    });
    edit(&bed);
    let told = told(&bed, &mut muleteer(&bed, level, ""));
    assert!(told[0].starts_with("Denied: `git stash -u` would rewrite"), "{told:?}");
    assert_eq!(told[1..], ["1a\n", "[No output]"]);
    assert_intact(&bed);
}

fn a_script_s_stash_is_not_stopped_halfway(level: Level) {
    let bed = bed_running(&["git stash -q; git stash pop -q; git stash -qa; git stash pop -q"]);
    edit(&bed);
    let told = told(&bed, &mut muleteer(&bed, level, ""));
    assert_eq!(told[0].contains("changed nothing"), level == Level::Bubblewrap, "{told:?}");
    assert_intact(&bed);
}

#[test]
fn under_bubblewrap_a_script_moves_only_between_commits_with_the_same_protected_files() {
    let level = Level::Bubblewrap;
    let script = "can switch 'git switch other'; can pull 'git pull . other'; can reset 'git reset --hard other'
                  cat a; can plain 'git pull . plain'; cat a; git status --short -uno";
    let bed = bed_running(&[script]);
    bed.write(".mcp.json", "{}").write("a", "1\n").commit();
    for (branch, file, text) in [("plain", "a", "2\n"), ("other", ".mcp.json", "{ }")] {
        bed.write(file, text).git(&["switch", "--create", branch]);
        bed.git(&["commit", "--all", "--message", branch]);
    }
    bed.git(&["switch", "main"]);
    let told = told(&bed, &mut muleteer(&bed, level, ""));
    assert_eq!(told, ["switch: no\npull: no\nreset: no\n1\nplain: yes\n2\n"]);
}
