//! `install`.

use std::fs;
use std::os::unix::fs::MetadataExt as _;

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::has;
use crate::bed::{Bed, PATH};

const SETTINGS: &str = "../home/.claude.json";
const SKILL: &str = "../home/.claude/skills/muleteer";

/// Runs `install` with `words`, and gives what became of each file.
fn install(bed: &Bed, words: &[&str]) -> Vec<String> {
    let document = bed.cli(&[&["install", "--json"], words].concat()).json(0);
    let files = document["files"].as_array().unwrap().iter();
    files.map(|file| file["action"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_says_what_it_wrote_and_writes_it_once() {
    let bed = Bed::new();
    assert_snapshot!(bed.cli(&["install", "claude"]), @r"
    created  $BED/home/.claude.json
    created  $BED/home/.claude/skills/muleteer/SKILL.md
    created  $BED/home/.claude/skills/muleteer/steps.md
    restart Claude Code, and ask it to run one of your workflows
    to undo this: muleteer install claude --undo
    [exit 0]
    ");
    assert_eq!(install(&bed, &["claude"]), ["unchanged"; 3]);
}

#[test]
fn undoing_leaves_nothing_behind() {
    let bed = Bed::new();
    let scopes = [
        (&["claude"][..], SKILL),
        (&["claude", "--project"], ".claude"),
        (&["pi"], "../home/.pi/agent/extensions"),
        (&["pi", "--project"], ".pi"),
    ];
    for (words, folder) in scopes {
        let count = install(&bed, words).len();
        assert!(bed.path(folder).exists(), "{folder}");
        assert_eq!(install(&bed, words), vec!["unchanged"; count]);
        let undo = [words, &["--undo"]].concat();
        assert_eq!(install(&bed, &undo), vec!["removed"; count]);
        assert_eq!((install(&bed, &undo).len(), bed.path(folder).exists()), (0, false));
    }
    assert_eq!(fs::read_dir(bed.path("")).unwrap().count(), 0);
}

#[test]
fn every_byte_of_the_users_other_settings_is_kept() {
    let bed = Bed::new();
    for before in [
        r#"{"n": 12345678901234567890123, "half": "\ud83d", "mcpServers": {"a": {"url": "u"}}}"#,
        "{\r\n\t\"theme\": \"dark\"\r\n}\r\n",
    ] {
        bed.write(SETTINGS, before);
        assert_eq!(install(&bed, &["claude"])[0], "updated");
        let after: Value =
            serde_json::from_str(&bed.read(SETTINGS).replace(r"\ud83d", "")).unwrap();
        assert_eq!(after["mcpServers"]["muleteer"]["args"], json!(["mcp"]));
        install(&bed, &["claude", "--undo"]);
        assert_eq!(bed.read(SETTINGS), before);
    }
}

#[test]
fn settings_that_cannot_be_extended_are_refused_with_nothing_changed() {
    let bed = Bed::new();
    for (before, complaint) in [
        ("{\n  \"a\": 1,\n}", ".claude.json:3"),
        (r#"{"mcpServers": []}"#, "`mcpServers` is not an object"),
        (r#"{"mcpServers": {"muleteer": {"url": "u"}}}"#, "another server named `muleteer`"),
    ] {
        let refusal = bed.write(SETTINGS, before).cli(&["install", "claude", "--json"]).json(2);
        has(&refusal["error"]["message"], complaint);
        assert_eq!((bed.read(SETTINGS).as_str(), bed.path(SKILL).exists()), (before, false));
    }
}

#[test]
fn what_the_user_wrote_in_the_skill_is_never_lost() {
    let bed = Bed::new();
    let path = format!("{SKILL}/steps.md");
    install(&bed, &["claude"]);
    let edited = bed.read(&path).replace("One job each", "Mine");
    bed.write(&path, &edited);
    assert_eq!(install(&bed, &["claude"]), ["unchanged", "unchanged", "kept", "updated"]);
    assert_eq!(bed.read(&format!("{path}.bak")), edited);

    bed.write(&path, &edited);
    assert_eq!(install(&bed, &["claude", "--undo"]), ["removed", "removed", "kept", "kept"]);
    assert_eq!(bed.read(&path), edited);
}

#[test]
fn it_follows_the_hosts_folders_and_names_a_shared_program_by_its_name() {
    let bed = Bed::new();
    fs::create_dir(bed.path("../bin")).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_muleteer"), bed.path("../bin/muleteer"))
        .unwrap();
    let path = [bed.path("../bin")].into_iter().chain(std::env::split_paths(&*PATH));
    let path = std::env::join_paths(path).unwrap();
    for words in [&["claude"][..], &["claude", "--project"], &["pi"]] {
        let mut command = bed.command(&["install", "--json"]);
        command.args(words).env("PATH", &path).env("CLAUDE_CONFIG_DIR", bed.path("../claude"));
        bed.launch(command.env("PI_CODING_AGENT_DIR", "~/pi")).wait().json(0);
    }
    let program = |file| {
        let settings: Value = serde_json::from_str(&bed.read(file)).unwrap();
        settings["mcpServers"]["muleteer"]["command"].clone()
    };
    let link = json!(bed.path("../bin/muleteer"));
    assert_eq!(
        [program("../claude/.claude.json"), program(".mcp.json")],
        [link.clone(), json!("muleteer")]
    );
    let mode = |file| fs::metadata(bed.path(file)).unwrap().mode() & 0o777;
    bed.write("plain", "");
    assert_eq!([mode("../claude/.claude.json"), mode(".mcp.json")], [0o600, mode("plain")]);
    has(
        &bed.read("../home/pi/extensions/muleteer/program.ts").into(),
        &format!("PROGRAM = {link};"),
    );
}

#[test]
fn the_skills_example_is_a_sound_workflow() {
    let bed = Bed::new();
    install(&bed, &["claude"]);
    let guide = bed.read(&format!("{SKILL}/steps.md"));
    let example = guide.split("```").nth(1).unwrap().trim_start_matches("js\n");
    bed.write("guide.js", example).write("templates/page.md", "TODO");
    let plan =
        bed.cli(&["plan", "guide.js", "--json", "--args", r#"{"topics": ["a", "b"]}"#]).json(0);
    assert_eq!((&plan["totals"]["steps"], &plan["problems"]), (&json!(4), &json!([])));
}
