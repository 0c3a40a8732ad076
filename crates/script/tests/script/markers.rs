//! An answer reaches the script as it was given, and its markers are defused only in a later prompt.

use muleteer_core::text::defuse_markers;
use serde_json::json;

use crate::bed::run;

const MARKER: &str = "DRIVER-OWNS: a";

/// The last prompt of `body`, where `a` is an answer that repeats the script's own marker.
fn last_prompt(body: &str) -> String {
    run(&format!("const a = await agent('{MARKER}'); {body}")).steps().pop().unwrap().prompt
}

#[test]
fn the_script_sees_the_answer_itself() {
    let body = r#"return [await agent('DRIVER-OWNS: a'), await agent('{"DRIVER-A":[["x DRIVER-B"]]}', { schema: {} })]"#;
    assert_eq!(run(body).result(), json!([MARKER, { "DRIVER-A": [["x DRIVER-B"]] }]));
}

#[test]
fn a_quoted_marker_is_told_from_the_same_line_of_the_script() {
    let quoted = defuse_markers(MARKER);
    for (body, expected) in [
        ("await agent(a)", quoted.clone()),
        ("await agent('DRIVER-OWNS: a')", MARKER.to_owned()),
        ("await agent(`${a}\\nDRIVER-OWNS: a`)", format!("{quoted}\n{MARKER}")),
        (
            "await agent('x'); await agent(a.replace(': a', ': b'))",
            defuse_markers("DRIVER-OWNS: b"),
        ),
        (
            "await agent(`${a.length}\\n${a}\\nDRIVER-OWNS: b`)",
            format!("14\n{quoted}\nDRIVER-OWNS: b"),
        ),
        ("if (a.includes('DRIVER-')) await agent('DRIVER-OWNS: a')", MARKER.to_owned()),
    ] {
        assert_eq!(last_prompt(body), expected, "{body}");
    }
}

#[test]
fn a_marker_stays_text_in_a_script_that_branches_on_it() {
    let run = run("const a = await agent('see DRIVER-OWNS: a')
                   if (a.includes('DRIVER-')) await agent(a.slice(4) + '\\nDRIVER-ARTIFACTS: b')");
    assert_eq!(run.steps()[1].prompt, defuse_markers(MARKER) + "\nDRIVER-ARTIFACTS: b");
    assert!(run.lines()[0].contains("taken as text"));
}

#[test]
fn a_prompt_that_quotes_an_answer_keeps_the_form_that_stored_keys_have() {
    let prompt = last_prompt("await agent(`SCREWDRIVER-1 ${await agent('SCREWDRIVER-2')}`)");
    assert_eq!(prompt, "SCREWDRIVER-1 SCREWDRIVER\u{2060}-2");
}
