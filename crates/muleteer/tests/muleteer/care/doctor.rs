//! `doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use serde_json::Value;

use super::{DATA, each, files, json, ok};
use crate::bed::{Bed, KEY};

/// The area, message and hint of each check that has `status`.
fn with_status(diagnosis: &Value, status: &str) -> Vec<String> {
    let checks = diagnosis["checks"].as_array().unwrap().iter();
    let line = |check: &Value| {
        ["area", "message", "hint"].map(|field| check[field].as_str().unwrap_or("-")).join(" | ")
    };
    checks.filter(|check| check["status"] == status).map(line).collect()
}

#[test]
fn a_sound_setup_is_checked_in_every_area_without_a_call_or_a_write() {
    let bed = Bed::new();
    let before = files(&bed.path("../home"));
    let diagnosis = ok(&bed, "doctor");
    let mut areas = each(&diagnosis["checks"], "area");
    areas.dedup();
    assert_eq!(areas, ["settings", "credentials", "runners", "sandbox", "trust", "journal"]);
    assert!(
        with_status(&diagnosis, "ok")
            .contains(&"credentials | acme: ACME_KEY is set | -".to_owned())
    );
    assert!(files(&bed.path("../home")) == before);
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn it_gives_the_versions_of_the_real_runners() {
    let bed = Bed::new();
    let diagnosis = bed.launch(&mut crate::runners::command(&bed, &["doctor", "--json"])).wait();
    let lines = with_status(&diagnosis.json(0), "ok").join("\n");
    let versions = regex::Regex::new(r"runners \| (pi|claude) \d+\.\d+\.\d+ \|").unwrap();
    assert_eq!(versions.find_iter(&lines).count(), 2, "{lines}");
}

#[test]
fn each_problem_is_named_once_with_its_cure() {
    for (settings, expected) in [
        ("[limits]\nretrys = 1", "did you mean `retries`?"),
        ("[programs.review.roles.Verify]\nmodel = '#missing'", "missing"),
        ("[programs.review]\nrunner = 'pi'", "npm install"),
        ("[programs.review]\npolicy = 'workspase'", "did you mean `workspace`?"),
        ("[mcp_servers.x]\ntimeout = 1", "either a program or an address"),
        (
            "[policies.workspace]\nsandbox = 'none'\nrequire_sandbox = true",
            "the sandbox is turned off",
        ),
        (
            "[providers.other]\napi = 'openai-completions'\nbase_url = 'GATEWAY'\napi_key = 'env:OTHER_KEY'",
            "OTHER_KEY",
        ),
    ] {
        let bed = Bed::new();
        let problems = with_status(&json(bed.settings(settings), "doctor", 1), "problem");
        let [problem] = problems.as_slice() else { panic!("{settings}: {problems:#?}") };
        assert!(problem.contains(expected) && !problem.ends_with("| -"), "{problem}");
    }
}

#[test]
fn an_old_runner_is_a_problem_only_once_a_route_needs_it() {
    let bed = Bed::new();
    bed.write("../old/pi", "#!/bin/sh\necho 0.1.0\n");
    fs::set_permissions(bed.path("../old/pi"), Permissions::from_mode(0o755)).unwrap();
    for (settings, status, exit) in
        [("", "warning", 0), ("[programs.review]\nrunner = 'pi'", "problem", 1)]
    {
        let mut doctor = bed.settings(settings).command(&["doctor", "--json"]);
        let diagnosis = bed.launch(doctor.env("PATH", bed.path("../old"))).wait().json(exit);
        let found = with_status(&diagnosis, status).join("\n");
        assert!(found.contains("runners | pi 0.1.0"), "{found}");
    }
}

#[test]
fn a_refused_key_is_forgotten_once_it_is_replaced() {
    let bed = Bed::with(|_| muleteer_sim::Reply::bad_key());
    json(&bed, "task one", 1);
    for (key, is_warned_of) in [(KEY, true), ("its-successor", false)] {
        let ran = bed.launch(bed.command(&["doctor"]).env("ACME_KEY", key)).wait();
        assert_eq!(ran.stdout.contains("acme refused a key"), is_warned_of, "{ran}");
    }
}

#[test]
fn it_goes_on_past_damaged_files() {
    let bed = Bed::new();
    for name in ["trusted.json", "routing-memory.json", "journal.sqlite"] {
        bed.write(&format!("{DATA}/{name}"), "garbage, and not of the kind that parses");
    }
    bed.write("../home/.config/muleteer/languages/de.toml", "garbage");
    let problems = with_status(&json(&bed, "doctor", 1), "problem");
    let areas: Vec<_> = problems.iter().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(areas, ["settings", "settings", "trust", "journal"], "{problems:#?}");
}

#[test]
fn a_lower_sandbox_shows_which_promises_lapse() {
    let bed = Bed::new();
    bed.settings("[policies.workspace]\nsandbox = 'none'");
    let warnings = with_status(&ok(&bed, "doctor"), "warning").join("\n");
    assert!(warnings.contains("runs at level none"), "{warnings}");
    assert!(warnings.contains("the sandbox lets commands write outside"), "{warnings}");
    assert!(!warnings.contains("outlive"), "{warnings}");
}

#[test]
fn its_output_is_safe_to_paste() {
    let bed = Bed::new();
    for settings in [
        format!("[aliases]\nfast = '{KEY}/x'"),
        format!("[aliases]\nfast = {KEY}"),
        "[mcp_servers.x]\nurl = 'GATEWAY/?token=hunter-2'\nheaders.cookie = 'hunter-3'".to_owned(),
    ] {
        for arguments in [&["doctor"][..], &["doctor", "--json"]] {
            let shown = bed.settings(&settings).cli(arguments).to_string();
            assert!(shown.contains("~/.config/muleteer/config.toml"), "{shown}");
            for private in [KEY, "hunter", "$BED/home", "$GATEWAY"] {
                assert!(!shown.contains(private), "{private}\n{shown}");
            }
        }
    }
}
