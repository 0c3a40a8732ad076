//! The work that code does before and after the model.

use serde_json::json;

use crate::bed::{Bed, of_steps};

#[test]
fn preflight_calls_no_model() {
    let bed = Bed::new();
    bed.write("here", "x").write("empty", "");
    let run = |files: &str, flags: &[&str]| {
        bed.run(&format!("return agent('DRIVER-PREFLIGHT: {files}')"), flags)
    };
    assert_eq!(
        run("here", &[]).json(0)["result"],
        json!({"ok": true, "missing": [], "summary": "every input is present"})
    );
    let halted = run("here empty absent", &[]).json(1);
    assert_eq!(
        (of_steps(&halted, "/status"), &halted["error"]["kind"]),
        (json!(["blocked"]), &json!("missing_input"))
    );
    assert_eq!(
        run("here empty absent", &["--keep-going"]).json(3)["result"]["missing"],
        json!(["empty", "absent"])
    );
    assert_eq!(bed.gateway.count(), 0);
}

#[test]
fn a_merge_in_base64_works_in_the_project_dir_and_reports_what_failed() {
    let bed = Bed::new();
    bed.write("p/notes/a.md", "A");
    let operations = json!({"ops": [
        {"fold": {"from": "absent.json", "to": "rows.json", "into": "no"}},
        {"concat": {"glob": "notes/*.md", "to": "notes/all.md"}},
    ]});
    let body = format!(
        "await agent(`DRIVER-ARTIFACTS: notes/all.md\nDRIVER-MERGE: ${{Buffer.from(JSON.stringify({operations})).toString('base64')}}`)"
    );
    let ran = bed.run(&body, &["--arg", "projectDir=p"]);
    assert!(
        ran.exit == Some(0) && ran.stderr.contains("MERGE failed: cannot read p/absent.json"),
        "{ran}"
    );
    assert_eq!(bed.read("p/notes/all.md"), "## a.md\n\nA\n");
}
