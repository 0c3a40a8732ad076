//! What an agent is told when it takes a step over from another. Code writes it, and it is bounded.

use std::collections::BTreeSet;

use muleteer_core::text::headline;
use muleteer_core::{Fault, FaultKind, Message, Takeover};

use crate::supervision::UNFINISHED;

const DIGEST_BYTES: usize = 12_000;
const FILES_NAMED: usize = 50;

/// `work` is the conversation so far, less its prompt.
pub(crate) fn briefing(
    Takeover { fault, is_escalation, changed }: &Takeover,
    work: &[Message],
) -> String {
    let mut text = match fault {
        Some(fault) if *is_escalation => {
            let (class, evidence) = classify(fault);
            format!(
                "CONSULT: another agent tried this task and failed.\nFailure class: {class}\nEvidence: {evidence}\n"
            )
        }
        Some(fault) => format!(
            "Another agent began this task and was cut off: {}\n",
            headline(&fault.message, 300)
        ),
        None => "Another agent began this task and was cut off.\n".to_owned(),
    };
    let paths: BTreeSet<&str> = changed.iter().map(|change| change.path.as_str()).collect();
    if !paths.is_empty() {
        let more = if paths.len() > FILES_NAMED { ", and more" } else { "" };
        text += &format!(
            "Files changed: {}{more}\n",
            Vec::from_iter(paths.into_iter().take(FILES_NAMED)).join(", ")
        );
    }
    let failing = work.iter().rev().find_map(|message| match message {
        Message::User(words) if !is_escalation => words.strip_prefix(UNFINISHED),
        _ => None,
    });
    text.extend(failing.map(|misses| format!("Still failing when last checked:{misses}\n")));
    text += &format!(
        "What it did:\n<work>\n{}</work>\nIts changes are still on disk. Carry on from there, and look before you repeat anything.",
        muleteer_runners::digest(work, DIGEST_BYTES)
    );
    text
}

/// A watchdog names itself at the start of its message.
fn classify(fault: &Fault) -> (&str, &str) {
    match (fault.kind, fault.message.split_once(": ")) {
        (FaultKind::Watchdog, Some((class, evidence))) if !class.contains(' ') => (class, evidence),
        (FaultKind::Watchdog, _) => ("limit", &fault.message),
        _ => ("contract", &fault.message),
    }
}
