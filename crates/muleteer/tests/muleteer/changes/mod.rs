//! `diff`, `undo` and `apply`, and the summary that leads to them.

mod afresh;
mod apply;
mod diff;
mod last;
mod property;
mod recheck;
mod test_guard;
mod undo;

use serde_json::{Value, json};

use crate::bed::Bed;

/// A prompt's order to write `content` to `path`.
pub(crate) fn write(path: &str, content: &str) -> String {
    format!("@@tool write {}@@", json!({"path": path, "content": content}))
}

/// A prompt's order to run `command`.
pub(crate) fn bash(command: &str) -> String {
    format!("@@tool bash {}@@", json!({"command": command}))
}

/// A script's call of an agent that is labelled `label`.
pub(crate) fn agent(label: &str, prompt: &str, options: &str) -> String {
    format!("agent({}, {{label: '{label}', {options}}})", json!(prompt))
}

/// A repository in which the user has an edit, a staged file and an untracked one.
pub(crate) fn dirty() -> Bed {
    let bed = Bed::new();
    bed.write("clean.txt", "clean\n").write("dirty.txt", "1\n2\n3\n4\n5\n6\n");
    bed.write(".gitignore", "out/\n").commit();
    bed.write("dirty.txt", "mine\n2\n3\n4\n5\n6\n").write("notes/untracked.txt", "notes\n");
    bed.write("staged.txt", "staged\n").git(&["add", "staged.txt"]);
    bed
}

/// `KIND PATH` for each file of a document.
pub(crate) fn files(document: &Value) -> Vec<String> {
    let files = document["files"].as_array().unwrap().iter();
    files
        .map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["path"].as_str().unwrap()))
        .collect()
}

/// Every file of the project outside `.git`, with a sum of its content.
pub(crate) fn fingerprint(bed: &Bed) -> String {
    let list = "find . -name .git -prune -o -type f -exec cksum {} + | sort";
    bed.launch(bed.sealed("sh").args(["-c", list])).wait().stdout
}
