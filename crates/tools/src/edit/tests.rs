use muleteer_core::Secrets;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::splice::{Edit, apply};

fn edit_all(
    text: &str,
    edits: &[(&str, &str)],
    sequential: bool,
    everywhere: bool,
) -> Result<String, String> {
    let edits: Vec<_> = edits.iter().map(|(old, new)| Edit::new(old, new, everywhere)).collect();
    apply(text, &edits, sequential, &Secrets::new([].into())).map(|edited| edited.text)
}

fn edit(text: &str, old: &str, new: &str) -> Result<String, String> {
    edit_all(text, &[(old, new)], false, false)
}

#[test]
fn line_endings_stay_as_they_are() {
    for (text, old, new, expected) in [
        ("a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\n", "a\r\nb", "c\r\nd", "c\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", "a\r\nB\nc\r\nd\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "\nb", "", "a\r\nc\r\n"),
    ] {
        assert_eq!(edit(text, old, new).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn an_inexact_quote_matches_and_other_lines_are_untouched() {
    for (text, old, new, expected) in [
        ("a  \nb \nc \n", "a\nb\n", "a\nB\n", "a  \nB \nc \n"),
        ("it’s a\u{a0}“cat”\n", "it's a \"cat\"", "it's a \"dog\"", "it’s a\u{a0}“dog”\n"),
        ("a\nb\n", "a \nb", "a \nc", "a\nc\n"),
        ("say “hi”\nx = ‘y’;\n", "say \"hi\"\nx = 'y'", "say \"hi\"\nx = 1", "say “hi”\nx = 1;\n"),
        (
            "\tif a {\n\t\tb\n\t}\n",
            "if a {\n  b\n}",
            "if a {\n  if c {\n    b\n  }\n}",
            "\tif a {\n\t\tif c {\n\t\t\tb\n\t\t}\n\t}\n",
        ),
        (
            "def f():\n    x\n    y\n",
            "x\ny",
            "x\nif z:\n    y",
            "def f():\n    x\n    if z:\n        y\n",
        ),
        ("a\n  b", "    b\n", "    b\n    c\n", "a\n  b\n  c\n"),
    ] {
        assert_eq!(edit(text, old, new).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn inexact_matching_never_changes_the_meaning() {
    for (text, old) in
        [("max = 1\n", "  x = 1"), ("foobar\n", "foo "), ("if a:\n    b\nc\n", "if a:\n  b\n  c")]
    {
        assert!(edit(text, old, "new").unwrap_err().contains("not found"), "{text:?}");
    }
}

#[test]
fn an_ambiguous_quote_is_refused_with_its_lines() {
    assert!(edit("x\ny\nx\n", "x", "z").unwrap_err().contains("2 times, at lines 1, 3"));
    assert!(edit("}\n}\n}\n", "}\n}", "").unwrap_err().contains("at lines 1, 2"));
    assert_eq!(edit_all("aaa a", &[("aa", "b")], false, true).unwrap(), "ba a");
    assert_eq!(edit("‘a’ 'a'", "'a'", "b").unwrap(), "‘a’ b");
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let text = "use std::fs;\n\nfn main() {\n    let total = count(items);\n}\n";
    let message = edit(text, "fn main() {\n    let total = count(item);", "").unwrap_err();
    assert!(
        message.ends_with("2\t\n3\tfn main() {\n4\t    let total = count(items);\n5\t}"),
        "{message}"
    );
}

#[test]
fn several_edits_see_the_original_or_each_other() {
    assert_eq!(edit_all("a b", &[("a", "b"), ("b", "a")], false, false).unwrap(), "b a");
    assert_eq!(edit_all("a", &[("a", "b"), ("b", "c")], true, false).unwrap(), "c");
    assert!(
        edit_all("abc", &[("ab", ""), ("bc", "")], false, false)
            .unwrap_err()
            .contains("1 and 2 overlap")
    );
    assert!(
        edit_all("abc", &[("a", ""), ("x", "")], false, false)
            .unwrap_err()
            .starts_with("Edit 2 of 2")
    );
}

const PIECES: &str = "([ab \t“\"é\r]|\n|\r\n){0,12}";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn an_exact_edit_is_a_plain_replacement(before in "[ab \né]{0,9}", old in "[ab \n]{0,4}#[ab \n]{0,4}", new in "[ab \n]{0,9}", after in "[ab \né]{0,9}", windows: bool) {
        let saved = |text: String| if windows { text.replace('\n', "\r\n") } else { text };
        let edited = edit(&saved(format!("\n{before}{old}{after}")), &old, &new);
        prop_assert_eq!(edited, Ok(saved(format!("\n{before}{new}{after}"))));
    }

    #[test]
    fn replacing_a_quote_with_itself_changes_nothing(text in PIECES, old in "[ab \t“\"\n]{1,4}") {
        let text = text + "\n";
        if let Ok(edited) = edit_all(&text, &[(&old, &old)], false, true) {
            prop_assert_eq!(edited, text);
        }
    }
}
