use std::ffi::CStr;
use std::fs::File;
use std::io::{Read as _, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::OpenOptionsExt as _;
use std::sync::Mutex;

use serde_json::Value;

use super::{DESTRUCTIVE, PLAIN, STAGED, record, rules};
use crate::bed::Bed;

/// One step is enough to tell a mission by.
fn auto(prompt: &str) -> [&str; 7] {
    ["task", prompt, "--sequence", "auto", "--json", "--max-steps", "1"]
}

fn repository() -> Bed {
    let bed = Bed::new();
    bed.commit();
    bed
}

/// The user's end of a terminal, and the program's. `openpty` would leak both to other tests' children.
fn terminal() -> (File, File) {
    static NAME_BUFFER: Mutex<()> = Mutex::new(());
    let open = |path: &str| {
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
    };
    let (user, _turn) = (open("/dev/ptmx"), NAME_BUFFER.lock());
    let descriptor = user.as_raw_fd();
    #[expect(
        unsafe_code,
        reason = "the descriptor is a terminal's, and the name's buffer is locked"
    )]
    let name = unsafe {
        assert_eq!((libc::grantpt(descriptor), libc::unlockpt(descriptor)), (0, 0));
        CStr::from_ptr(libc::ptsname(descriptor))
    };
    (user, open(name.to_str().unwrap()))
}

/// Runs `prompt` for a user who types `keys`. Gives the document, and the question.
fn answer(bed: &Bed, prompt: &str, keys: &str) -> (Value, String) {
    let (mut user, program) = terminal();
    let mut command = bed.command(&auto(prompt));
    command.env("TERM", "dumb").stdin(program.try_clone().unwrap()).stderr(program);
    let child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    drop(command);
    let mut question = Vec::new();
    while !question.ends_with(b"quit: ") {
        let mut byte = [0];
        user.read_exact(&mut byte).unwrap();
        question.extend(byte);
    }
    user.write_all(keys.as_bytes()).unwrap();
    let document = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    (document, String::from_utf8(question).unwrap())
}

#[test]
fn always_starts_a_mission_and_its_like_is_not_asked_about() {
    let bed = repository();
    let (run, question) = answer(&bed, STAGED, "what?\n\n A\n");
    assert!(question.contains("several stages") && question.contains("always"), "{question}");
    assert_eq!(run["program"], "mission");

    let ran = bed.cli(&auto("Debug the importer, patch it, write tests and refresh the changelog"));
    assert!(ran.stderr.contains("this is a mission, since you chose"), "{ran}");
    assert!(ran.stdout.contains(r#""program": "mission""#), "{ran}");
}

#[test]
fn normal_leaves_the_prompt_untouched_and_quitting_runs_nothing() {
    let bed = repository();
    assert_eq!(answer(&bed, STAGED, "\u{4}").0["error"]["kind"], "cancelled");
    assert_eq!(answer(&bed, STAGED, "normal\n").0["program"], "task");
    assert_eq!(bed.prompts(), [STAGED]);
    assert_eq!(rules(&bed)[0]["action"], "normal");
}

#[test]
fn with_no_terminal_one_agent_takes_all_but_destructive_work() {
    let bed = repository();
    assert!(!bed.cli(&auto(PLAIN)).stderr.contains("note:"));
    assert!(bed.cli(&auto(STAGED)).stderr.contains("no terminal to ask on"));
    assert_eq!(bed.cli(&auto(DESTRUCTIVE)).json(2)["error"]["kind"], "usage");
    assert_eq!(bed.prompts(), [PLAIN, STAGED]);
    assert!(rules(&bed).is_empty());
}

#[test]
fn a_rule_makes_no_mission_outside_a_repository_or_of_a_run_that_goes_on() {
    let bed = Bed::new();
    record(&bed, "always", STAGED);
    let named = [&auto(STAGED)[..], &["--run", "r"]].concat();
    assert_eq!(bed.cli(&named).json(0)["program"], "task");
    assert_eq!(bed.commit().cli(&named).json(0)["steps"][0]["status"], "reused");
}
