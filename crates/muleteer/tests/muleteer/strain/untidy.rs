//! Files as people really save them read as clean ones do.

use serde_json::{Value, json};

use crate::bed::Bed;

/// A name with spaces, accents and another script.
const FOLDER: &str = "Mój projekt پروژه";

/// Each file, and how a line of it starts a comment.
const FILES: [(&str, &str, &str); 5] = [
    (".muleteer/config.toml", "#", "[aliases]\nquick = \"acme/chat\"\n"),
    (
        ".claude/agents/scribe.md",
        "",
        "---\nname: scribe\nmodel: quick\ntools: Read, Grep\n---\nBe brief.\n",
    ),
    (
        ".claude/settings.json",
        "",
        "{\n\"permissions\": { \"deny\": [\"Read(./private.txt)\"] }\n}\n",
    ),
    ("pi-runner/.env", "#", "PI_RUNNER_WORKFLOW=.claude/workflows/w.js\n"),
    (
        ".claude/workflows/w.js",
        "//",
        "export const meta = { name: 'w', description: 'é' }\n\
         const note = JSON.parse(args.note)\n\
         return [note, await agent('@@tool read {\"path\": \"private.txt\"}@@ @@echo@@', { agentType: 'scribe' })]\n",
    ),
];

type Habit = fn(&str, &str) -> Vec<u8>;

/// What a run in a project of such files comes to.
fn outcome(save: Habit) -> Value {
    let bed = Bed::new();
    for (path, comment, text) in FILES.into_iter().chain([("note.json", "", "{ \"a\": \"é\" }\n")])
    {
        bed.write(&format!("{FOLDER}/{path}"), save(text, comment));
    }
    bed.write(&format!("{FOLDER}/private.txt"), "private");
    let mut command = bed.command(&["run", "--trust", "--json", "--arg-file", "note=note.json"]);
    let document = bed.launch(command.current_dir(bed.path(FOLDER))).wait().json(0);
    let request = bed.gateway.requests().pop().unwrap();
    json!([
        document["result"][0],
        request.tool_results()[0].is_error,
        request.model,
        request.tool_names(),
        request.system().contains("Be brief."),
    ])
}

#[test]
fn habits_of_editors_and_people_change_nothing() {
    let habits: [(&str, Habit); 6] = [
        ("clean", |text, _| text.into()),
        ("CRLF and a mark", |text, _| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
        ("UTF-16", |text, _| {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        }),
        ("no last line ending", |text, _| text.trim_end().into()),
        ("odd spacing", |text, _| {
            format!("\n{}\n\n", text.replace('\n', " \t\n").replace(": ", ":   ")).into()
        }),
        ("comments", |text, mark| match mark {
            "" => text.into(),
            _ => text.replace('\n', &format!("  {mark} why, naïvely\n")).into(),
        }),
    ];
    for (name, habit) in habits {
        assert_eq!(
            outcome(habit),
            json!([{ "a": "é" }, true, "chat", ["read", "grep"], true]),
            "{name}"
        );
    }
}
