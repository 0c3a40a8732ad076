//! `backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use super::{SETTINGS, backed_up, each, files, ok, refused, runs, with_a_live_run};
use crate::bed::{Bed, of_steps};

#[test]
fn a_backup_moves_everything_to_another_machine_but_trust() {
    let old = Bed::new();
    old.run("return agent('@@say paid for@@')", &[]).json(0);
    ok(&old, "groups create cheap acme/small");
    old.cli(&["memory", "record", "always", "add a cache, then test it and document it", "--json"])
        .json(0);
    ok(&old, "trust");
    ok(&old, "backup create --output all.tar.gz");
    assert_eq!(old.path("all.tar.gz").metadata().unwrap().permissions().mode() & 0o077, 0);

    let new = Bed::new();
    fs::remove_file(new.path(SETTINGS)).unwrap();
    let restored = ok(&new, &format!("backup restore {} --yes", old.path("all.tar.gz").display()));
    assert_eq!(restored["parts"], json!(["settings", "journal", "memory"]));
    assert_eq!(new.read(SETTINGS), old.read(SETTINGS));
    assert_eq!(each(&ok(&new, "backup list")["backups"], "kind"), ["archive", "revision"]);
    assert_eq!(ok(&new, "memory")["rules"].as_array().unwrap().len(), 1);
    assert_eq!(ok(&new, "trust show")["projects"], json!([]));
    let resumed = ok(&new, "resume r1");
    assert_eq!(
        (of_steps(&resumed, "/status"), &resumed["result"]),
        (json!(["reused"]), &json!("paid for"))
    );
}

#[test]
fn a_restore_needs_confirmation_and_can_be_undone() {
    let bed = backed_up();
    ok(&bed, "task two");
    ok(&bed, "groups create cheap acme/small");
    let before = files(&bed.path("../home"));
    assert!(refused(&bed, "backup restore saved.tar.gz").contains("pass --yes"));
    bed.write("bad.tar.gz", "not a backup");
    assert!(refused(&bed, "backup restore bad.tar.gz --yes").contains("nothing was changed"));
    assert!(files(&bed.path("../home")) == before);

    let edited = bed.read(SETTINGS);
    let restored = ok(&bed, "backup restore saved.tar.gz --yes");
    assert_eq!((runs(&bed).as_str(), bed.read(SETTINGS).contains("cheap")), ("r1", false));

    let undo = restored["undo"].as_str().unwrap();
    ok(&bed, &format!("backup restore {undo} --only journal --yes"));
    assert_eq!((runs(&bed).as_str(), bed.read(SETTINGS).contains("cheap")), ("r2 r1", false));
    ok(&bed, &format!("backup restore {undo} --only settings --yes"));
    assert_eq!(bed.read(SETTINGS), edited);
}

#[test]
fn a_live_run_can_be_backed_up_but_not_restored_over() {
    let (bed, live, latch) = with_a_live_run();
    let created = ok(&bed, "backup create");
    let restore = format!("backup restore {} --yes", created["backup"]["name"].as_str().unwrap());
    assert!(refused(&bed, &restore).contains("in use by 1 live run"));
    latch.release();
    live.wait().json(0);

    ok(&bed, &restore);
    assert_eq!(ok(&bed, "status r1")["status"], "interrupted");
    assert_eq!(ok(&bed, "resume r1")["result"], "done");
}

#[test]
fn no_file_is_overwritten_and_no_agent_is_served() {
    let bed = backed_up();
    assert!(refused(&bed, "backup create --output saved.tar.gz").contains("already exists"));
    for line in [
        "backup create",
        "backup restore saved.tar.gz --yes",
        "prune --older-than 0d --yes",
        "trust",
        "groups create cheap acme/small",
    ] {
        let arguments: Vec<_> = line.split(' ').collect();
        let ran = bed.launch(bed.command(&arguments).env("MULETEER_STEP", "1")).wait();
        assert!(ran.exit == Some(2) && ran.stderr.contains("an agent cannot"), "{ran}");
    }
}
