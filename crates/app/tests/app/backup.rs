//! What a backup holds, and which backups are refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read as _;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use muleteer_app::admin::backup::{self, Created};
use muleteer_app::admin::groups::{self, GroupEdit};
use muleteer_config::Group;
use muleteer_core::RunStatus;

use crate::project::{DATA, GLOBAL, KEY, Project};

const SAVED: &str = "saved.tar.gz";

fn save(project: &Project) -> Created {
    backup::create(&project.app(), Some(SAVED.as_ref())).unwrap()
}

fn restore(project: &Project, name: &str) {
    backup::prepare_restore(&project.app(), name, &[]).unwrap().apply().unwrap();
}

fn create_group(project: &Project, name: &str) {
    groups::edit(&project.app(), name, None, GroupEdit::Create(Group::default())).unwrap();
}

/// Every file under `folder`, but for locks, which hold nothing.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_file() {
            found.insert(path.clone(), fs::read(path).unwrap());
        } else if !path.ends_with("locks") {
            found.extend(files(&path));
        }
    }
    found
}

/// The saved backup, unpacked, changed by `tamper` and packed again with its manifest first.
fn tampered(project: &Project, tamper: impl FnOnce(&Path)) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let saved = GzDecoder::new(File::open(project.path(SAVED)).unwrap());
    tar::Archive::new(saved).unpack(&folder).unwrap();
    tamper(folder.path());
    let mut entries = Vec::from_iter(folder.path().read_dir().unwrap().flatten());
    entries.sort_by_key(|entry| entry.file_name() != "manifest.json");
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.follow_symlinks(false);
    for entry in entries {
        archive.append_path_with_name(entry.path(), entry.file_name()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_bad_backup_is_refused_with_nothing_changed() {
    let project = Project::new();
    project.start().end(RunStatus::Ok);
    save(&project);
    project.start().end(RunStatus::Ok);
    let before = files(&project.path("../home"));

    let sound = fs::read(project.path(SAVED)).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() - 6] ^= 1;
    let with = |name, text| tampered(&project, |it| fs::write(it.join(name), text).unwrap());
    let cut_journal = |folder: &Path| {
        let journal = File::options().write(true).open(folder.join("journal.sqlite"));
        journal.unwrap().set_len(8192).unwrap();
    };
    let drop_journal = |folder: &Path| fs::remove_file(folder.join("journal.sqlite")).unwrap();
    let link_settings = |folder: &Path| {
        fs::remove_file(folder.join("config.toml")).unwrap();
        std::os::unix::fs::symlink("elsewhere", folder.join("config.toml")).unwrap();
    };
    for (bytes, complaint) in [
        (Vec::new(), "it is not a backup"),
        (b"not a backup".to_vec(), "it is not a backup"),
        (sound[..sound.len() / 2].to_vec(), "cannot restore"),
        (sound[..sound.len() - 1].to_vec(), "cannot restore"),
        (flipped, "cannot restore"),
        (with("config.toml", "limits = 3"), "config.toml:1:"),
        (with("routing-memory.json", "[]"), "routing memory is damaged"),
        (with("journal.sqlite", ""), "it has no tables"),
        (tampered(&project, cut_journal), "its journal is unfit"),
        (tampered(&project, drop_journal), "does not hold what its manifest lists"),
        (tampered(&project, link_settings), "`config.toml` does not belong"),
        (with("trusted.json", "[]"), "`trusted.json` does not belong"),
        (with("manifest.json", r#"{"format": 2}"#), "needs a newer Muleteer"),
    ] {
        project.write("bad.tar.gz", bytes);
        let refusal = backup::prepare_restore(&project.app(), "bad.tar.gz", &[]).err().unwrap();
        assert!(refusal.message.contains(complaint), "{complaint}: {refusal}");
        assert!(refusal.hint.unwrap().contains("nothing was changed"));
    }
    assert!(files(&project.path("../home")) == before);
}

#[test]
fn no_key_gets_into_a_backup() {
    let project = Project::new();
    project.settings(&format!(
        r#"# The key is {KEY}
           # api_key = "hunter-1"
           [providers.other]
           api = "openai-completions"
           base_url = "http://127.0.0.1:1"
           headers = {{ x-api-key = "hunter-2", x-team = "blue" }}
           [mcp_servers.local]
           command = "true"
           args = ["--token", "hunter-3", "--api-key=hunter-4", "postgres://me:hunter-5@localhost/db", "--quiet"]
           env.PASSWORD = "hunter-6" # the database's
           [mcp_servers.remote]
           url = "http://127.0.0.1:1/mcp?v=2&api_key=hunter-7""#
    ));
    create_group(&project, "cheap");
    let notices = save(&project).notices;
    assert_eq!(notices.len(), 5, "{notices:#?}");

    let mut everything = Vec::new();
    GzDecoder::new(File::open(project.path(SAVED)).unwrap()).read_to_end(&mut everything).unwrap();
    let everything = String::from_utf8_lossy(&everything);
    assert!(everything.contains("settings-history/"));
    assert!(!everything.contains(KEY) && !everything.contains("hunter"));

    restore(&project, SAVED);
    let restored = project.read(GLOBAL);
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
fn a_placeholder_for_a_key_is_left_in_the_settings() {
    let project = Project::new();
    project.settings("[aliases]\nlm-studio = 'acme/small'");
    let app = project.app_in("", &[("LOCAL_API_KEY", "lm-studio")]);
    assert_eq!(backup::create(&app, None).unwrap().notices, [""; 0]);
}

#[test]
fn the_last_twenty_versions_of_the_settings_can_replace_a_broken_file() {
    let project = Project::new();
    (0..21).for_each(|number| create_group(&project, &format!("g{number}")));
    let app = project.write(GLOBAL, "broken = ").app();
    assert!(backup::create(&app, None).unwrap_err().message.contains("config.toml:1:"));
    let listed = backup::list(&app).unwrap();
    assert_eq!(listed.len(), 20);

    restore(&project, &listed[19].name);
    let names = groups::list(&app, None).unwrap().into_iter().map(|group| group.name);
    assert_eq!(Vec::from_iter(names), ["g0"]);
    let history = files(&project.path(DATA).join("settings-history"));
    assert!(history.values().any(|bytes| bytes == b"broken = "));
}
