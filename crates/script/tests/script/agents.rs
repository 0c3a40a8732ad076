//! Agent types: built in, from files and from plugins.

use muleteer_core::{AgentType, Thinking};
use serde_json::json;

use crate::bed::{Bed, META, Run, run};

fn with_file(text: &str) -> Run {
    Bed::new()
        .file(".claude/agents/some/file.md", text)
        .run("for (const _ of [1, 2]) await agent('a', { agentType: 'a' })")
}

fn agent_of(run: &Run) -> AgentType {
    AgentType::clone(run.steps()[0].agent.as_ref().unwrap())
}

fn file(name: &str, prompt: &str) -> String {
    format!("---\nname: {name}\n---\n{prompt}")
}

fn prompts(run: &Run) -> Vec<String> {
    run.steps()
        .iter()
        .map(|step| step.agent.as_ref().map_or("none", |agent| &agent.prompt).to_owned())
        .collect()
}

#[test]
fn explore_and_plan_only_read() {
    for name in ["Explore", "Plan"] {
        let agent = agent_of(&run(&format!("await agent('a', {{ agentType: '{name}' }})")));
        assert_eq!((agent.name.as_str(), agent.read_only), (name, true));
    }
}

#[test]
fn front_matter_need_not_be_yaml() {
    let text = "\u{feff}---\n# A comment\nname: 'a' # its name\ndescription: Use when: it's late. Example:\n\
        user: \"hello\"\n<example>\nnotes: |\n  model: not this\n  ---\nmodel: >-\n  sonnet\neffort: high\nmaxTurns: \"12\"\n\
        isolation: worktree\ndisallowedTools: Write\nskills:\n- one\n- two\n--- \n\nFirst.\n---\nSecond.\n";
    let run = with_file(&text.replace('\n', "\r\n"));
    let expected = AgentType {
        name: "a".into(),
        prompt: "First.\n---\nSecond.".into(),
        tools: None,
        disallowed_tools: vec!["Write".into()],
        read_only: false,
        model: Some("sonnet".into()),
        effort: Some(Thinking::High),
        max_turns: Some(12),
        skills: vec!["one".into(), "two".into()],
    };
    assert_eq!((agent_of(&run), run.steps()[0].worktree, run.lines()), (expected, true, vec![]));
}

#[test]
fn tools_come_in_many_forms() {
    let tools = |value: &str| {
        agent_of(&with_file(&format!("---\nname: a\ntools:{value}\nmodel: inherit\n---\n"))).tools
    };
    let forms = [
        " Read, Bash(git:*, x)",
        " Read Bash(git:*, x) # why",
        " \"Read, Bash(git:*, x)\"",
        " ['Read', \"Bash(git:*, x)\"]",
        " [\n  Read,\n  Bash(git:*, x),\n]",
        "\n  - Read # why\n  # - Write\n  - 'Bash(git:*, x)'",
        "\n- Read\n- Bash(git:*, x)",
    ];
    for form in forms {
        assert_eq!(tools(form).unwrap(), ["Read", "Bash(git:*, x)"], "{form}");
    }
    assert_eq!(["", " *", " ['*']", " []"].map(tools), [None, None, None, Some(vec![])]);
}

#[test]
fn a_doubtful_line_is_noticed_once() {
    let run = with_file("---\nname: a\nmaxTurns: many\n---\n");
    assert_eq!(
        run.lines(),
        [
            ".claude/agents/some/file.md: `maxTurns: many` is ignored; it should be a whole number above 0"
        ]
    );
}

#[test]
fn the_nearest_file_wins() {
    let mut bed = Bed::new()
        .file("app/.claude/agents/1.md", file("a", "near"))
        .file(".claude/agents/a.md", file("a", "far"))
        .file(".claude/agents/b.md", file("Plan", "replaced"))
        .file("~/.claude/agents/b.md", file("Plan", "hidden"))
        .file("~/.claude/agents/c.md", file("c", "user"));
    bed.cwd = "app";
    let run =
        bed.run("for (const agentType of ['a', 'Plan', 'c']) await agent('a', { agentType })");
    assert_eq!(prompts(&run), ["near", "replaced", "user"]);
}

#[test]
fn an_unknown_type_gets_a_hint() {
    let hint = |name: &str| {
        let bed = Bed::new()
            .file(".claude/agents/qa.md", file("checker", ""))
            .file(".claude/agents/bare.md", "Text.");
        bed.run(&format!("await agent('a', {{ agentType: '{name}' }})")).fault().hint.unwrap()
    };
    assert_eq!([hint("chekcer"), hint("qa")], ["did you mean `checker`?"; 2]);
    assert_eq!(hint("bare"), "add `name: bare` to the front matter of .claude/agents/bare.md");
}

#[test]
fn plugins_lend_their_agents_and_workflows() {
    let body = "await parallel(['kit:a', 'a', 'kit:b', 'far:c', 'c', 'far:a'].map((agentType) => () => agent('a', { agentType })))
        return await workflow('kit:part')";
    let bed = Bed::new();
    let installed =
        json!({ "plugins": { "far@market": [{ "installPath": bed.path("~/cache/1.0") }] } });
    let bed = bed
        .file(
            "vendor/folder/.claude-plugin/plugin.json",
            r#"{ "name": "kit", "agents": ["./more/b.md"] }"#,
        )
        .file("vendor/folder/agents/x.md", file("a", "own"))
        .file("vendor/folder/more/b.md", "listed")
        .file("vendor/folder/workflows/main.js", format!("{META}{body}"))
        .file("vendor/folder/workflows/part.js", format!("{META}return 'sibling'"))
        .file("~/.claude/plugins/installed_plugins.json", installed.to_string())
        .file("~/cache/1.0/agents/c.md", file("c", "installed"));
    let run = bed.run_file("vendor/folder/workflows/main.js");
    assert_eq!(prompts(&run), ["own", "own", "listed", "installed", "none", "none"]);
    assert_eq!((run.swallowed().len(), run.result()), (2, json!("sibling")));
}
