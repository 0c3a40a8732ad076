//! Routing memory on disk.

use std::{fs, thread};

use jiff::Timestamp;
use muleteer_core::Fault;
use muleteer_triage::{Choice, Rule, Store};
use tempfile::TempDir;

use crate::{STAGED, read};

const FILE: &str = "routing-memory.json";

fn record(store: &Store, choice: Choice) -> Result<Rule, Fault> {
    store.update(|memory| Ok(memory.record(&read(STAGED), choice, Timestamp::UNIX_EPOCH).unwrap()))
}

#[test]
fn choices_made_at_once_all_count_and_leave_no_text() {
    let folder = TempDir::new().unwrap();
    let store = Store::new(folder.path());
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| record(&store, Choice::Mission).unwrap());
        }
    });
    assert_eq!(store.load().unwrap().rules()[0].choices, 8);
    let stored = fs::read_to_string(folder.path().join(FILE)).unwrap();
    assert!(!stored.contains("zebra") && !stored.contains("crash"), "{stored}");
}

#[test]
fn a_damaged_file_is_not_overwritten_and_a_reset_keeps_a_copy() {
    let damaged = "{\"version\": 1, \"rul";
    let folder = TempDir::new().unwrap();
    let (store, file) = (Store::new(folder.path()), folder.path().join(FILE));
    fs::write(&file, damaged).unwrap();
    assert!(record(&store, Choice::Always).is_err());
    assert_eq!(fs::read_to_string(&file).unwrap(), damaged);

    let copy = store.reset().unwrap().unwrap();
    assert_eq!(copy, folder.path().join("routing-memory.json.bak"));
    assert_eq!(fs::read_to_string(copy).unwrap(), damaged);
    assert_eq!(record(&store, Choice::Always).unwrap().id, 1);
}
