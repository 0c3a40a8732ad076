//! `backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use super::{DATA, SETTINGS, backed_up, each, files, ok, refused, runs, with_a_live_run};
use crate::bed::{Bed, KEY, of_steps};

#[track_caller]
fn shell(bed: &Bed, script: &str) -> String {
    let ran = bed.launch(bed.sealed("sh").args(["-ec", script])).wait();
    assert_eq!(ran.exit, Some(0), "{ran}");
    ran.stdout
}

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
fn a_bad_backup_is_refused_with_nothing_changed() {
    let bed = backed_up();
    ok(&bed, "task two");
    let before = files(&bed.path("../home"));
    let sound = fs::read(bed.path("saved.tar.gz")).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() - 6] ^= 1;
    for bytes in
        [&b""[..], b"not a backup", &sound[..sound.len() / 2], &sound[..sound.len() - 1], &flipped]
    {
        bed.write("bad.tar.gz", bytes);
        assert!(refused(&bed, "backup restore bad.tar.gz --yes").contains("nothing was changed"));
    }

    for (tampering, complaint) in [
        ("echo 'limits = 3' > config.toml", "config.toml:1:"),
        ("echo '[]' > routing-memory.json", "routing memory is damaged"),
        (": > journal.sqlite", "it has no tables"),
        ("head -c 8192 journal.sqlite > cut; mv cut journal.sqlite", "its journal is unfit"),
        ("rm journal.sqlite", "does not hold what its manifest lists"),
        ("ln -sf elsewhere config.toml", "`config.toml` does not belong"),
        ("echo '[]' > trusted.json", "`trusted.json` does not belong"),
        (r#"echo '{"format": 2}' > manifest.json"#, "needs a newer Muleteer"),
    ] {
        shell(
            &bed,
            &format!(
                "rm -rf x; mkdir x; cd x; tar xzf ../saved.tar.gz; {tampering}
             tar czf ../bad.tar.gz manifest.json $(ls | grep -v manifest)"
            ),
        );
        let error = refused(&bed, "backup restore bad.tar.gz --yes");
        assert!(error.contains(complaint), "{tampering}: {error}");
    }
    assert!(files(&bed.path("../home")) == before);
}

#[test]
fn no_key_gets_into_a_backup() {
    let bed = Bed::new();
    bed.settings(&format!(
        r#"# The key is {KEY}
           # api_key = "hunter-1"
           [providers.other]
           api = "openai-completions"
           base_url = "GATEWAY"
           headers = {{ x-api-key = "hunter-2", x-team = "blue" }}
           [mcp_servers.local]
           command = "true"
           args = ["--token", "hunter-3", "--api-key=hunter-4", "postgres://me:hunter-5@localhost/db", "--quiet"]
           env.PASSWORD = "hunter-6" # the database's
           [mcp_servers.remote]
           url = "GATEWAY/mcp?v=2&api_key=hunter-7""#
    ));
    ok(&bed, "groups create cheap acme/small");
    let created = ok(&bed, "backup create --output all.tar.gz");
    assert_eq!(created["notices"].as_array().unwrap().len(), 5, "{created:#}");

    let everything = shell(&bed, "gzip -dc all.tar.gz");
    assert!(everything.contains("settings-history/"));
    assert!(!everything.contains(KEY) && !everything.contains("hunter"));
    ok(&bed, "backup restore all.tar.gz --yes");
    let restored = bed.read(SETTINGS);
    for kept in [
        r#"x-api-key = "env:OTHER_X_API_KEY", x-team = "blue""#,
        r#""env:LOCAL_PASSWORD" # the database's"#,
        r#"@localhost/db", "--quiet"]"#,
        "?v=2&api_key=[redacted]",
    ] {
        assert!(restored.contains(kept), "{kept}\n{restored}");
    }
}

#[test]
fn a_placeholder_for_a_key_is_not_hunted_down() {
    let bed = Bed::new();
    bed.settings("[aliases]\nlm-studio = 'acme/small'");
    let mut create = bed.command(&["backup", "create", "--json"]);
    let created = bed.launch(create.env("LOCAL_API_KEY", "lm-studio")).wait().json(0);
    assert_eq!(created["notices"], json!([]));
}

#[test]
fn the_last_twenty_versions_of_the_settings_mend_a_broken_file() {
    let bed = Bed::new();
    for number in 0..21 {
        ok(&bed, &format!("groups create g{number} acme/small"));
    }
    bed.write(SETTINGS, "broken = ");
    assert!(refused(&bed, "backup create").contains("config.toml:1:"));
    let listed = ok(&bed, "backup list");
    let names = each(&listed["backups"], "name");
    assert_eq!(names.len(), 20);

    ok(&bed, &format!("backup restore {} --yes", names[19]));
    assert_eq!(each(&ok(&bed, "groups list")["groups"], "name"), ["g0"]);
    let history = files(&bed.path(&format!("{DATA}/settings-history")));
    assert!(history.values().any(|bytes| bytes == b"broken = "));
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
