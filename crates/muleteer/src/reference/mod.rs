//! Tests that keep the docs true. With `UPDATE_DOCS=1`, they write the generated pages.

mod commands;
mod examples;
mod schema;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

const NOTICE: &str = "<!-- Generated from the code by `UPDATE_DOCS=1 scripts/test reference`. -->";

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[track_caller]
fn assert_current(name: &str, text: &str) {
    let file = repository().join("docs/reference").join(name);
    #[expect(clippy::disallowed_methods, reason = "a developer's switch")]
    if std::env::var_os("UPDATE_DOCS").is_some() {
        // Replaced whole, since other tests read the pages meanwhile.
        let draft = file.with_added_extension("new");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, &file).unwrap();
    }
    let is_current = fs::read_to_string(file).is_ok_and(|kept| kept == text);
    assert!(is_current, "{name} is out of date: run `UPDATE_DOCS=1 scripts/test reference`");
}

/// A Markdown table, or nothing if it has no rows.
fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let cell =
        |text: String| text.replace('|', "\\|").split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: String = rows.map(|row| format!("| {} |\n", row.map(cell).join(" | "))).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("\n| {} |\n|{}\n{rows}", heads.join(" | "), "---|".repeat(N))
}
