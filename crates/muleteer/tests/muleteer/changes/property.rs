//! For any mix of steps, slips, user edits and kills, every byte that the user had is in the tree or
//! comes back with `undo`.

use std::fs;
use std::sync::{Arc, Mutex, OnceLock};

use fastrand::Rng;
use muleteer_sim::Reply;
use rustix::process::Signal;
use serde_json::json;

use crate::bed::{Bed, eventually};

const FILES: [&str; 5] = ["a.txt", "b.txt", "src/c.txt", "src/d.txt", "new/e.txt"];
const SLIPS: [&str; 8] = [
    "cd build; rm -rf *",
    "rm -rf ./\"$OUT\"/*",
    "git checkout -- .",
    "git clean -fdq",
    "git stash -uq && git stash drop",
    "echo slip > FILE",
    "echo slip >> FILE",
    "mv FILE moved-$$",
];

/// Adds lines that are each like no other, and remembers them.
struct User {
    root: std::path::PathBuf,
    lines: Vec<String>,
}

impl User {
    fn edit(&mut self, rng: &mut Rng) {
        let (path, line) =
            (self.root.join(rng.choice(FILES).unwrap()), format!("<user {}>\n", self.lines.len()));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let old = fs::read_to_string(&path).unwrap_or_default();
        fs::write(path, if rng.bool() { old + &line } else { line.clone() + &old }).unwrap();
        self.lines.push(line);
    }
}

fn round(seed: u64) {
    let user: Arc<OnceLock<Mutex<User>>> = Arc::default();
    let (at_work, rng) = (user.clone(), Mutex::new(Rng::with_seed(seed)));
    // The user edits while the model thinks. One step runs at a time, so no call is under way then.
    let bed = Bed::with(move |request| {
        let rng = &mut *rng.lock().unwrap();
        if rng.bool() {
            at_work.get().unwrap().lock().unwrap().edit(rng);
        }
        let file = rng.choice(FILES).unwrap();
        match rng.u8(..8) {
            _ if request.turn() == 3 => Reply::text("Done."),
            0..2 => Reply::call("write", json!({"path": file, "content": "agent\n"})),
            kind => {
                let hang = if kind == 2 { "; touch ../tmp/hangs; sleep 600" } else { "" };
                let command = format!("sh ../tmp/slip-{} {file}{hang}", rng.usize(..SLIPS.len()));
                Reply::call("bash", json!({"command": command}))
            }
        }
    });
    // In scripts, where the gate cannot see them.
    for (number, slip) in SLIPS.iter().enumerate() {
        bed.write(&format!("../tmp/slip-{number}"), slip.replace("FILE", "\"$1\""));
    }
    let rng = &mut Rng::with_seed(!seed);
    let user = user.get_or_init(|| User { root: bed.path(""), lines: Vec::new() }.into());
    let mut edit = |times| (0..times).for_each(|_| user.lock().unwrap().edit(rng));
    edit(3);
    bed.workflow("await agent('one'); await agent('two')").commit();
    edit(4);

    let (hangs, mut arguments) = (bed.path("../tmp/hangs"), vec!["run", "w"]);
    loop {
        let mut live = bed.start(&arguments);
        if eventually("a hang or the end", || {
            live.has_ended().then_some(true).or(hangs.exists().then_some(false))
        }) {
            assert_eq!(live.wait().exit, Some(0), "seed {seed}");
            break;
        }
        live.signal(Signal::KILL);
        live.wait();
        fs::remove_file(&hangs).unwrap();
        if seed.is_multiple_of(2) {
            break;
        }
        arguments = vec!["resume", "r1"];
    }

    let all_text = || {
        bed.launch(bed.sealed("grep").args(["-rh", "--exclude-dir=.git", "<user", "."]))
            .wait()
            .stdout
    };
    let (before, undone) = (all_text(), bed.cli(&["undo", "r1", "--json"]));
    let document = undone.json(undone.exit.unwrap());
    // After a conflict the tree is as it was, and the patch has the files that were not in conflict.
    let mut patch = String::new();
    if undone.exit != Some(0) {
        assert!(
            document["conflicts"][0].is_string() && all_text() == before,
            "seed {seed}\n{undone}"
        );
        patch = bed.cli(&["diff"]).stdout;
    }
    let copies = document["copies"].as_array().unwrap().iter();
    let copies = copies.map(|it| bed.read(&it["copy"].as_str().unwrap().replace("$BED", "..")));
    let found = all_text() + &patch + &String::from_iter(copies);
    for line in &user.lock().unwrap().lines {
        assert!(found.contains(line), "seed {seed} lost {line}{undone}");
    }
}

#[test]
fn every_byte_that_the_user_had_is_in_the_tree_or_comes_back() {
    (0..12).for_each(round);
}

#[test]
#[ignore = "a soak"]
fn soak_every_byte_comes_back() {
    (12..400).for_each(round);
}
