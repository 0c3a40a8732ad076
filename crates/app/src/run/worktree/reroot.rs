//! Points a script's absolute paths at the run's worktree.

use muleteer_contract::Reroot;
use muleteer_core::{Advance, Input, Request, Source};

/// A source whose steps speak of the worktree. Its folder never moves, so their keys hold across passes.
pub(super) struct Rerooted<'a> {
    pub(super) source: Box<dyn Source + 'a>,
    pub(super) reroot: Reroot,
}

impl Source for Rerooted<'_> {
    fn advance(&mut self, input: Input) -> Advance {
        let mut advance = self.source.advance(input);
        for request in &mut advance.requests {
            if let Request::Step { spec, .. } = request {
                self.reroot.step(spec);
            }
        }
        advance
    }
}
