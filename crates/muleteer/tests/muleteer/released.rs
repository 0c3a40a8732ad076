//! What each release stored opens whole in this one. Never change a folder of `tests/released/`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::bed::{Bed, of_steps};

const DATA: &str = "../home/.local/share/muleteer";
const CONFIG: &str = "../home/.config/muleteer/config.toml";
const STORED: [&str; 2] = ["journal.sqlite", "routing-memory.json"];

const WORKFLOW: &str = r#"phase('Write')
const first = await agent('@@tool write {"path": "a.txt", "content": "é"}@@ @@say written@@', { label: 'write' })
const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
const { n } = await agent('@@json {"n": 7}@@', { label: 'count', schema })
log('counted')
return [first, n, await agent(args.last, { label: 'last' })]"#;

const SETTINGS: &str = r##"
[aliases]
quick = "#cheap"

[groups.cheap]
strategy = "round-robin"
routes = [{ model = "acme/small", thinking = "low" }, { runner = "builtin", model = "acme/chat", weight = 2, enabled = false }]

[programs.w]
escalate = "acme/chat"
policy = "team"
roles.Write = { model = "quick" }

[[rollouts]]
program = "w"
percent = 100
thinking = "medium"

[policies.team]
extends = "workspace"
grants = ["env:DATABASE_URL"]

[missions.default]
max_repairs = 1

[smart_routing]
learn = true

[limits]
concurrency = 4
max_cost = 900.5
"##;

/// Commands whose answers come from what is stored.
const QUESTIONS: [&str; 11] = [
    "status",
    "status done",
    "status lost",
    "status paused",
    "logs done",
    "logs done write",
    "mission show m",
    "stats --since 2020-01-01 --until 2120-01-01 --by program,role,route",
    "memory list",
    "groups list",
    "route explain --program w --role Write --run done",
];

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}

fn releases() -> Vec<PathBuf> {
    let releases: Vec<_> = folder().read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

fn ask(bed: &Bed, question: &str) -> Value {
    let ran = bed.cli(&question.split(' ').chain(["--json"]).collect::<Vec<_>>());
    assert_eq!(ran.exit, Some(0), "{question}: {ran}");
    serde_json::Deserializer::from_str(&ran.stdout)
        .into_iter::<Value>()
        .map(Result::unwrap)
        .collect()
}

/// Whether `new` says all that `old` did. Fields may be added.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(key, old)| keeps(&new[key], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// A bed with the files of `release`, as if its project had always been here.
fn moved_in(release: &Path) -> Bed {
    let (bed, read) = (Bed::new(), |name| fs::read_to_string(release.join(name)).unwrap());
    bed.only_settings(&read("config.toml")).write(".claude/workflows/w.js", read("w.js")).commit();
    for name in STORED {
        bed.write(&format!("{DATA}/{name}"), fs::read(release.join(name)).unwrap());
    }
    let journal = rusqlite::Connection::open(bed.path(DATA).join(STORED[0])).unwrap();
    let first: String =
        journal.query_one("SELECT min(project) FROM runs", [], |row| row.get(0)).unwrap();
    let (old, new) =
        (first.strip_suffix("project").unwrap(), bed.path("../").display().to_string());
    for (table, column) in [("runs", "project"), ("launches", "launch"), ("events", "event")] {
        let update = format!("UPDATE {table} SET {column} = replace({column}, ?1, ?2)");
        journal.execute(&update, [old, &new]).unwrap();
    }
    bed
}

#[test]
fn every_answer_is_kept() {
    for release in releases() {
        let bed = moved_in(&release);
        let answers: Value =
            serde_json::from_slice(&fs::read(release.join("answers.json")).unwrap()).unwrap();
        for (question, old) in answers.as_object().unwrap() {
            let new = ask(&bed, question);
            assert!(keeps(&new, old), "{release:?}, {question}: {new:#}");
        }
    }
}

#[test]
fn a_paused_run_resumes_and_pays_only_for_the_rest() {
    for release in releases() {
        let bed = moved_in(&release);
        let document = bed.cli(&["resume", "paused", "--max-steps", "3", "--json"]).json(0);
        assert_eq!(
            of_steps(&document, "/status"),
            json!(["reused", "reused", "ok"]),
            "{release:?}"
        );
        assert_eq!((&document["result"], bed.gateway.count()), (&json!(["written", 7, "end"]), 1));
    }
}

#[test]
fn a_backup_restores() {
    for release in releases() {
        let (bed, backup) = (Bed::new(), release.join("backup.tar.gz"));
        bed.cli(&["backup", "restore", backup.to_str().unwrap(), "--yes", "--json"]).json(0);
        let counts = [("status", "runs"), ("memory list", "rules"), ("groups list", "groups")]
            .map(|(question, list)| ask(&bed, question)[0][list].as_array().unwrap().len());
        assert_eq!(counts, [4, 1, 1], "{release:?}");
    }
}

#[test]
#[ignore = "writes the fixtures of a new release"]
fn record() {
    let (mission, direct) = (crate::mission::honest_model(), muleteer_sim::directed());
    let bed =
        Bed::with(move |it| if it.prompt().starts_with("@@") { direct(it) } else { mission(it) });
    bed.settings(SETTINGS).workflow(WORKFLOW).commit();
    let run = |name, last: &str, flags: &[&str], exit| {
        bed.cli(&[&["run", "w", "--json", "--run", name, "--arg", last], flags].concat()).json(exit)
    };
    run("done", "last=@@say end@@", &[], 0);
    run("lost", "last=@@fail@@", &[], 3);
    run("paused", "last=@@say end@@", &["--max-steps", "2"], 4);
    bed.cli(&["mission", "start", "Add", "--check", "test -f add.sh", "--run", "m", "--json"])
        .json(0);
    bed.cli(&["memory", "record", "always", "Find the fault, fix it and add tests", "--json"])
        .json(0);

    let release = folder().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&release).expect("a release's fixtures are written once");
    let backup = release.join("backup.tar.gz");
    bed.cli(&["backup", "create", "--output", backup.to_str().unwrap(), "--json"]).json(0);
    let answers: Value =
        QUESTIONS.into_iter().map(|question| (question, ask(&bed, question))).collect();
    fs::write(release.join("answers.json"), format!("{answers:#}\n")).unwrap();
    fs::write(release.join("config.toml"), bed.read(CONFIG).replace(bed.gateway.url(), "GATEWAY"))
        .unwrap();
    fs::write(release.join("w.js"), bed.read(".claude/workflows/w.js")).unwrap();
    fs::copy(bed.path(DATA).join(STORED[1]), release.join(STORED[1])).unwrap();
    let journal = rusqlite::Connection::open(bed.path(DATA).join(STORED[0])).unwrap();
    journal.execute("VACUUM INTO ?1", [release.join(STORED[0]).to_str()]).unwrap();
}
