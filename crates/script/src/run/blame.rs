//! Turns a QuickJS stack into a place in one of the run's scripts.

use muleteer_core::{Fault, Location};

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
        let locate = |frame| {
            programs.clone().rev().find_map(|it| Some((it, it.listing.offset_of_frame(frame)?)))
        };
        Self { frames: stack.lines().filter_map(locate).collect() }
    }

    pub(super) fn innermost(&self) -> Option<Location> {
        self.frames.first().map(|(program, offset)| program.listing.location(*offset))
    }

    /// The loop that the script was in, which says more than the line that it happened to be on.
    pub(super) fn endless_loop(&self) -> Option<Location> {
        let in_some_frame = |find: fn(&Program, usize) -> Option<usize>| {
            self.frames.iter().find_map(|&(program, offset)| {
                Some(program.listing.location(find(program, offset)?))
            })
        };
        in_some_frame(|program, offset| program.outline.loop_around(offset))
            .or_else(|| in_some_frame(|program, offset| program.outline.empty_loop_after(offset)))
            .or_else(|| self.innermost())
    }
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
