//! The user's own language files.

use std::fs;

use muleteer_triage::{Basis, Lexicon, Memory, judge};
use tempfile::TempDir;

fn basis(files: &[(&str, &[u8])]) -> Basis {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let signature = Lexicon::load(Some(folder.path())).unwrap().read("Lösche die Datenbank");
    judge(&signature, Memory::default).decided_by
}

#[test]
fn a_file_adds_phrases_whatever_editor_saved_it() {
    let phrases = "\u{feff}[signals]\r\ndestructive = [\"lösch* ... datenbank\"] # so\r\n";
    assert_eq!(basis(&[]), Basis::Signals);
    assert_eq!(basis(&[("de.toml", phrases.as_bytes())]), Basis::Destructive);
}

#[test]
fn a_file_extends_the_shipped_lists_and_a_hidden_file_is_skipped() {
    let lists = "[lists]\ndestroy = [\"lösche\"]\nstore = [\"Datenbank*\"]";
    let files = [("de.toml", lists.as_bytes()), ("._de.toml", b"\0\x05\x16\x07\xff")];
    assert_eq!(basis(&files), Basis::Destructive);
}
