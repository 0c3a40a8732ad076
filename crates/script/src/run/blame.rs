//! Turns a QuickJS stack into a place in one of the run's scripts.

use muleteer_core::{Fault, FaultKind, Location};

use crate::load::Program;

/// The frames of a stack that are in a script, innermost first. Those of the hooks are left out.
pub(super) struct Trace<'a> {
    frames: Vec<(&'a Program, usize)>,
}

impl<'a> Trace<'a> {
    /// Of two versions of one file, the later in `programs` is taken.
    pub(super) fn new(
        stack: &str,
        programs: impl DoubleEndedIterator<Item = &'a Program> + Clone,
    ) -> Self {
        let (mut frames, mut callee) = (Vec::new(), "");
        for frame in stack.lines() {
            if let Some((program, offset)) =
                programs.clone().rev().find_map(|it| Some((it, it.offset_of_frame(frame)?)))
            {
                frames
                    .push((program, program.outline.call_around(offset, callee).unwrap_or(offset)));
            }
            callee = frame.split_whitespace().nth(1).unwrap_or_default();
        }
        Self { frames }
    }

    pub(super) fn innermost(&self) -> Option<Location> {
        self.frames.first().map(|(program, offset)| program.listing.location(*offset))
    }

    /// The loop that the script was in, which says more than the line that it happened to be on.
    ///
    /// A loop that awaits may be stopped between two jobs, where there is no stack at all.
    pub(super) fn endless_loop(&self, main: &Program) -> Option<Location> {
        let around = |&(program, offset): &(&Program, usize)| {
            program.outline.loop_around(offset).map(|start| program.listing.location(start))
        };
        let suspect =
            || main.outline.only_unconditional_loop().map(|start| main.listing.location(start));
        self.frames.iter().find_map(around).or_else(|| self.innermost()).or_else(suspect)
    }
}

/// What is likeliest to have given a script a value that it did not expect.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspect {
    /// It reads `args`, has none, and has asked for no step.
    MissingArgs,
    /// It has asked for a step.
    Answer,
    Unknown,
}

/// Whether `args` is a word of `program`.
pub(super) fn mentions_args(program: &Program) -> bool {
    program.listing.text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == "args")
}

/// The fault for an exception of the script's own, with a hint for the usual ones.
pub(super) fn exception(message: String, suspect: Suspect) -> Fault {
    const ELSEWHERE: [&str; 8] = [
        "process",
        "require",
        "fetch",
        "URL",
        "Intl",
        "structuredClone",
        "setInterval",
        "TextEncoder",
    ];
    let missing = message
        .strip_prefix("ReferenceError: ")
        .and_then(|rest| rest.strip_suffix(" is not defined"));
    let hint = if missing.is_some_and(|name| ELSEWHERE.contains(&name)) {
        "a workflow has only ECMAScript's built-ins and the hooks; pass data in `args`, or ask an agent to get it"
    } else if suspect == Suspect::MissingArgs && missing.is_none() {
        "the script reads `args`, and was given none: pass them with `--args VALUE` or `--arg KEY=VALUE`"
    } else if suspect == Suspect::Answer
        && message.starts_with("TypeError")
        && (message.ends_with("of null") || message.contains("null to object"))
    {
        "`agent()` gives null when no model can be reached, and `parallel()` and `pipeline()` leave null for what threw"
    } else {
        "correct the script or its `args`"
    };
    Fault::new(FaultKind::Script, message).hint(hint)
}

/// Says where `fault` happened, unless it says so already. With no place, it names the file.
pub(super) fn blame(fault: Fault, location: Option<Location>, program: &Program) -> Fault {
    match location {
        _ if fault.location.is_some() => fault,
        Some(location) => fault.at(location),
        None => Fault {
            message: format!("{}: {}", program.listing.file.display(), fault.message),
            ..fault
        },
    }
}
