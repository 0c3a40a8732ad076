//! The journal on a real SQLite file.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use jiff::Timestamp;
use muleteer_core::{Event, Fault, Record};
use muleteer_journal::{Cursor, Journal, NewRun, Writer};
use tempfile::TempDir;

fn claim(folder: &TempDir, fresh: bool) -> Result<Writer, Fault> {
    let run = NewRun {
        project: Path::new("/p"),
        name: Some("r1"),
        program: "w",
        simulated: false,
        fresh,
        launch: ().into(),
    };
    Journal::open(folder.path())?.claim(&run)
}

fn log(writer: &mut Writer, line: &str) {
    writer.append(&[Record { at: Timestamp::UNIX_EPOCH, event: Event::Log(line.into()) }]).unwrap();
}

fn events(writer: &Writer) -> Result<Vec<Event>, Fault> {
    let mut events = Vec::new();
    writer.replay(|record| events.push(record.event))?;
    Ok(events)
}

fn insert_raw(folder: &TempDir, event: &str) {
    let database = rusqlite::Connection::open(folder.path().join("journal.sqlite")).unwrap();
    database.execute("INSERT INTO events (run, at, event) VALUES (1, 0, ?1)", [event]).unwrap();
}

#[test]
fn only_its_owner_can_read_the_journal_even_in_an_open_folder() {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    log(&mut claim(&folder, false).unwrap(), "a");
    let file = fs::metadata(folder.path().join("journal.sqlite")).unwrap();
    assert_eq!(file.permissions().mode() & 0o077, 0);
}

#[test]
fn a_run_has_one_writer_at_a_time() {
    let folder = TempDir::new().unwrap();
    let first = claim(&folder, false).unwrap();
    for fresh in [false, true] {
        assert!(
            claim(&folder, fresh).unwrap_err().message.starts_with("run r1 is already running")
        );
    }
    drop(first);
    claim(&folder, false).unwrap();
}

#[test]
fn a_fresh_run_takes_the_name_of_the_old_one_and_none_of_its_events() {
    let folder = TempDir::new().unwrap();
    log(&mut claim(&folder, false).unwrap(), "old");
    log(&mut claim(&folder, true).unwrap(), "new");
    assert_eq!(events(&claim(&folder, false).unwrap()).unwrap(), [Event::Log("new".into())]);
    assert_eq!(Journal::open(folder.path()).unwrap().runs().unwrap().len(), 1);
}

#[test]
fn a_reader_skips_an_unknown_event_and_a_writer_asks_for_an_upgrade() {
    let folder = TempDir::new().unwrap();
    let mut writer = claim(&folder, false).unwrap();
    insert_raw(&folder, r#"{"novel": {}}"#);
    log(&mut writer, "a");

    let (journal, mut seen) = (Journal::open(folder.path()).unwrap(), Vec::new());
    let cursor = journal.read(writer.run(), Cursor::default(), |record| seen.push(record.event));
    assert!(cursor.unwrap().has_skipped());
    assert_eq!(seen, [Event::Log("a".into())]);
    assert!(events(&writer).unwrap_err().hint.unwrap().starts_with("upgrade Muleteer"));
}

#[test]
fn a_damaged_event_is_reported_as_damage() {
    for event in [r#"{"novel": {"cut"#, r#"{"step_reused": 7}"#] {
        let folder = TempDir::new().unwrap();
        let writer = claim(&folder, false).unwrap();
        insert_raw(&folder, event);
        assert!(events(&writer).unwrap_err().message.contains("run r1 is damaged"));
    }
}
