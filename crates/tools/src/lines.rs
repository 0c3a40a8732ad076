//! Pairs the lines of a new text with those of the old one.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::Algorithm;

/// Two large texts with little in common take quadratic time. Past this, fewer lines are paired.
const DIFF_TIME: Duration = Duration::from_secs(5);

/// Where a new line comes from, by the index of an old one.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// Equal to that line.
    Kept(usize),
    /// Replaces that line.
    Changed(usize),
    /// Added beside that line.
    Added(usize),
}

impl Origin {
    pub(crate) fn index(self) -> usize {
        let (Self::Kept(index) | Self::Changed(index) | Self::Added(index)) = self;
        index
    }
}

/// The origin of each line of `new`. `old` is not empty.
pub(crate) fn origins<T: Hash + Ord>(old: &[T], new: &[T]) -> Vec<Origin> {
    let (last, deadline) = (old.len() - 1, Instant::now() + DIFF_TIME);
    let mut origins = vec![Origin::Added(last); new.len()];
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline)) {
        let (tag, mut replaced, lines) = step.as_tag_tuple();
        for line in lines {
            origins[line] = match replaced.next() {
                Some(index) if tag == similar::DiffTag::Equal => Origin::Kept(index),
                Some(index) => Origin::Changed(index),
                None => Origin::Added(replaced.end.min(last)),
            };
        }
    }
    origins
}
