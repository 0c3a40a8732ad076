//! The sandbox, at both of its Linux levels.
//!
//! Commands are script files, which the gate cannot see into, so that only the sandbox stops them.
#![cfg(target_os = "linux")]

mod confinement;
mod files;
mod git;
mod processes;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use muleteer_sandbox::{Level, Sandbox};
use muleteer_sim::{Reply, Request};
use serde_json::json;

use crate::bed::Bed;

/// With the place where `scripts/install-sandbox` puts bubblewrap for an ordinary user.
const PATH: &str = concat!(env!("PATH"), ":", env!("CARGO_MANIFEST_DIR"), "/../../.tools/bwrap");

/// Defines `can NAME COMMAND`, which prints whether the command worked.
const PRELUDE: &str = "can() { if (eval \"$2\") >/dev/null 2>&1; then echo \"$1: yes\"; else echo \"$1: no\"; fi; }\n";

fn sandbox(wanted: Level, path: impl Into<OsString>) -> Arc<Sandbox> {
    let helper = env!("CARGO_BIN_EXE_muleteer").into();
    Arc::new(Sandbox::new(wanted, helper, &[("PATH".into(), path.into())]))
}

/// Landlock, and bubblewrap unless this machine cannot run it.
fn levels() -> Vec<Level> {
    let mut bwrap = Command::new("bwrap");
    bwrap.args(["--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]);
    let works = bwrap.env("PATH", PATH).output().is_ok_and(|output| output.status.success());
    [Level::Landlock].into_iter().chain(works.then_some(Level::Bubblewrap)).collect()
}

/// A bed whose model runs each of `scripts` in a call of its own.
fn bed_running(scripts: &[&str]) -> Bed {
    let count = scripts.len();
    let folder = Arc::new(OnceLock::<PathBuf>::new());
    let known = Arc::clone(&folder);
    let bed = Bed::with(move |request: &Request| match request.tool_results().len() {
        done if done < count => Reply::call(
            "bash",
            json!({ "command": format!("bash {}/{done}.sh", known.wait().display()) }),
        ),
        _ => Reply::text("done"),
    });
    folder.set(bed.path("../scripts")).unwrap();
    for (index, script) in scripts.iter().enumerate() {
        bed.write(&format!("../scripts/{index}.sh"), format!("{PRELUDE}{script}\n"));
    }
    bed
}

/// A `PATH` on which `bwrap` is broken, unless `level` needs it.
fn path_for(bed: &Bed, level: Level) -> String {
    if level == Level::Bubblewrap {
        return PATH.to_owned();
    }
    fs::create_dir_all(bed.path("../broken")).unwrap();
    symlink("/bin/false", bed.path("../broken/bwrap")).unwrap();
    format!("{}:{}", bed.path("../broken").display(), PATH)
}

/// Muleteer, about to run one step with `options` at `level`.
fn muleteer(bed: &Bed, level: Level, options: &str) -> Command {
    bed.workflow(&format!("return await agent('go', {{ {options} }})"));
    let mut command = bed.command(&["run", "w", "--json"]);
    command.env("PATH", path_for(bed, level));
    command
}

/// What each call of the step told the model.
fn told(bed: &Bed, command: &mut Command) -> Vec<String> {
    bed.launch(command).wait().json(0);
    let results = bed.gateway.requests().last().unwrap().tool_results();
    results.into_iter().map(|result| result.text).collect()
}

#[test]
fn the_level_reported_is_the_level_reached() {
    let bed = Bed::new();
    let missing = sandbox(Level::Bubblewrap, bed.path(""));
    assert_eq!(missing.level(), Level::Landlock);
    assert!(missing.shortfall().unwrap().contains("install bubblewrap"));

    let broken = sandbox(Level::Bubblewrap, path_for(&bed, Level::Landlock));
    assert_eq!(broken.level(), Level::Landlock);
    assert!(broken.shortfall().unwrap().contains("bubblewrap does not work"));

    for level in levels().into_iter().chain([Level::None]) {
        let reached = sandbox(level, PATH);
        assert_eq!((reached.level(), reached.shortfall()), (level, None));
    }
}
