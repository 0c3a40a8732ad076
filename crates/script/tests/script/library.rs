//! Finding a workflow by name or path.

use crate::bed::Bed;

fn script(name: &str, description: &str) -> String {
    format!("export const meta = {{ name: '{name}', description: '{description}' }}\n")
}

#[test]
fn the_nearest_folder_wins_and_within_it_the_declared_name() {
    let mut bed = Bed::new()
        .file("app/.claude/workflows/a.js", script("other", "file name"))
        .file("app/.claude/workflows/z.js", script("a", "declared"))
        .file("app/.claude/workflows/b.js", script("x", "near"))
        .file("app/.claude/workflows/broken.js", "(")
        .file("app/src/a", "a file that is no script")
        .file(".claude/workflows/b.js", script("b", "far"))
        .file(".claude/workflows/c.js", script("c", "root"))
        .file("~/.claude/workflows/c.js", script("c", "hidden"))
        .file("~/.claude/workflows/d.js", script("d", "user"))
        .file("../.claude/workflows/e.js", script("e", "above the root"));
    bed.cwd = "app/src";
    let found = ["a", "b", "b.js", "c", "d", "../../.claude/workflows/b.js"]
        .map(|name| bed.load(name).unwrap());
    assert_eq!(
        found.map(|it| it.meta.description),
        ["declared", "near", "near", "root", "user", "far"]
    );
    assert_eq!(bed.load("e").unwrap_err().message, "no workflow is named `e`");
}

#[test]
fn a_broken_script_that_matches_reports_its_own_error() {
    let bed = Bed::new()
        .file(".claude/workflows/file.js", script("declared", "d") + "let let")
        .file("~/.claude/workflows/declared.js", script("declared", "not this one"));
    for name in ["file", "declared"] {
        assert!(bed.load(name).unwrap_err().message.starts_with(".claude/workflows/file.js:2:"));
    }
}

#[test]
fn a_typo_gets_the_nearest_name() {
    let bed = Bed::new()
        .file(".claude/workflows/x.js", script("review", "r"))
        .file("flows/release.js", "");
    let hint = |wanted| bed.load(wanted).unwrap_err().hint.unwrap();
    assert_eq!(hint("reveiw"), "did you mean `review`?");
    assert_eq!(hint("deploy"), "choose from: review");
    assert_eq!(hint("flows/relaese.js"), "did you mean `flows/release.js`?");
    assert!(bed.load("./flows").unwrap_err().message.starts_with("cannot read flows: "));
}
