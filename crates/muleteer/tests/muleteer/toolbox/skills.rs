//! Skills and plugins.

use serde_json::json;

use super::has;
use crate::bed::{Bed, META};

fn skill(bed: &Bed, folder: &str, more: &str) {
    let name = folder.rsplit('/').next().unwrap();
    let text = format!(
        "---\ndescription: >\n  For {name}:\n  and more\n{more}---\nBody of {folder}. $ARGUMENTS"
    );
    bed.write(&format!("{folder}/SKILL.md"), text);
}

#[test]
fn skills_are_listed_by_name_and_loaded_on_demand() {
    let bed = Bed::new();
    let places =
        [".claude", ".pi", ".agents", "../home/.claude", "../home/.pi/agent", "../home/.agents"];
    for (number, place) in places.iter().enumerate() {
        skill(&bed, &format!("{place}/skills/s{number}"), "");
    }
    skill(&bed, "../home/.claude/skills/s0", "");
    skill(&bed, ".claude/skills/deploy", "disable-model-invocation: true\n");
    let load = |name| ("Skill", json!({ "skill": name, "args": "Quickly." }));
    bed.call(&[load("s0"), load("s4"), load("deploy"), load("other")], &[]).json(0);

    let (system, results) = (bed.latest().system(), bed.results());
    (0..places.len())
        .for_each(|number| has(&system, &format!("- s{number}: For s{number}: and more")));
    assert!(!system.contains("Body of") && !system.contains("deploy"), "{system}");
    has(&results[0], "Body of .claude/skills/s0. Quickly.");
    has(&results[1], "Body of ../home/.pi/agent/skills/s4.");
    has(&results[2], "error: Only the user");
    has(&results[3], "error: no skill is named `other`");
}

#[test]
fn an_agent_file_and_a_program_preload_skills() {
    let bed = Bed::new();
    skill(&bed, ".claude/skills/style", "");
    skill(&bed, ".claude/skills/deploy", "disable-model-invocation: true\n");
    bed.settings("[programs.w]\nskills = ['style']");
    bed.write(".claude/agents/a.md", "---\nname: a\nskills: [deploy, stlye]\n---\nGo.");
    let ran = bed.run("await agent('Hello.', { agentType: 'a' })", &[]);
    has(&bed.latest().system(), "Body of .claude/skills/style.");
    has(&bed.latest().system(), "Body of .claude/skills/deploy.");
    has(&ran.stderr, "no skill is named `stlye`, so it is not preloaded; did you mean `style`?");
}

#[test]
fn a_plugin_is_the_scripts_own_then_one_named_then_one_installed() {
    let bed = Bed::new();
    let installed =
        json!({ "plugins": { "kit@market": [{ "installPath": bed.path("../installed") }] } });
    bed.write("../home/.claude/plugins/installed_plugins.json", installed.to_string());
    let main = format!(
        "{META}await agent('Hello.', {{ agentType: 'kit:a' }}); return workflow('kit:inner')"
    );
    bed.write("main.js", &main);
    for place in ["own", "named", "installed"] {
        bed.write(&format!("../{place}/.claude-plugin/plugin.json"), r#"{ "name": "kit" }"#);
        bed.write(
            &format!("../{place}/agents/a.md"),
            format!("---\nskills: kit:s\n---\nAgent of {place}."),
        );
        bed.write(&format!("../{place}/workflows/inner.js"), format!("{META}return '{place}'"));
        bed.write(&format!("../{place}/workflows/main.js"), &main);
        skill(&bed, &format!("../{place}/skills/s"), "");
    }
    for (place, arguments) in [
        ("own", &["../own/workflows/main.js", "--plugin-dir", "../named"][..]),
        ("named", &["main.js", "--plugin-dir", "../named"]),
        ("named", &["kit:main", "--plugin-dir", "../named"]),
        ("installed", &["main.js"]),
    ] {
        assert_eq!(bed.cli(&[&["run", "--json"], arguments].concat()).json(0)["result"], place);
        has(&bed.latest().system(), &format!("Agent of {place}."));
        has(&bed.latest().system(), &format!("Body of ../{place}/skills/s."));
    }
    let refused = bed.cli(&["run", "main.js", "--json", "--plugin-dir", "nowhere"]).json(2);
    assert_eq!(refused["error"]["message"], "--plugin-dir: no plugin is in nowhere");
}
