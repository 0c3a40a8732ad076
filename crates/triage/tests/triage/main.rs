//! The signals against labelled prompts, and routing memory's rules.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod accuracy;
mod languages;
mod memory;
mod reading;
mod store;

use std::sync::LazyLock;

use muleteer_triage::{Lexicon, Signature};

const STAGED: &str = "Investigate the zebra crash, fix it, add tests and update the docs";

fn read(prompt: &str) -> Signature {
    static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| Lexicon::load(None).unwrap());
    LEXICON.read(prompt)
}
