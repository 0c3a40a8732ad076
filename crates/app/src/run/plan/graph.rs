//! Works out stages and lanes from when a script asks for each step.
//!
//! Answers are given in the order of the questions. A step follows the one whose answer prompted
//! it, and any that the script had answered by then without going on from them: that is a barrier.

/// Where a step stands among the others.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    pub(super) stage: usize,
    pub(super) lane: usize,
    pub(super) after: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Graph {
    positions: Vec<Position>,
    /// For each step, the first of those that were asked for together with it.
    batches: Vec<usize>,
    /// Answered steps that nothing follows yet.
    unfollowed: Vec<usize>,
    answered: usize,
    lanes: usize,
}

impl Graph {
    /// The oldest open step has been answered.
    pub(super) fn answer(&mut self) {
        self.unfollowed.push(self.answered);
        self.answered += 1;
    }

    /// The script asked for `count` steps at once.
    pub(super) fn ask(&mut self, count: usize) -> &[Position] {
        let first = self.positions.len();
        if count > 0 {
            let after = self.take_awaited();
            let stage =
                after.iter().map(|&step| self.positions[step].stage).max().unwrap_or_default() + 1;
            let mut inherited = after.iter().map(|&step| self.positions[step].lane).min();
            for _ in 0..count {
                let lane = inherited.take().unwrap_or_else(|| {
                    self.lanes += 1;
                    self.lanes
                });
                self.positions.push(Position { stage, lane, after: after.clone() });
                self.batches.push(first);
            }
        }
        &self.positions[first..]
    }

    fn take_awaited(&mut self) -> Vec<usize> {
        let Some(&last) = self.unfollowed.last() else { return Vec::new() };
        let Some(&next_batch) = self.batches.get(self.answered) else {
            // Nothing is open, so every lane ends here and its number is free again.
            self.lanes = self
                .unfollowed
                .iter()
                .map(|&step| self.positions[step].lane)
                .min()
                .unwrap_or_default();
            return std::mem::take(&mut self.unfollowed);
        };
        let batch = self.batches[last];
        let is_awaited = |step: &mut usize| {
            *step == last || (self.batches[*step] == batch && next_batch != batch)
        };
        self.unfollowed.extract_if(.., is_awaited).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `asks[0]` steps are asked for at the start, and `asks[n]` after the nth answer.
    fn shape(asks: &[usize]) -> Vec<(usize, usize, Vec<usize>)> {
        let mut graph = Graph::default();
        for &count in asks {
            graph.ask(count);
            graph.answer();
        }
        graph
            .positions
            .into_iter()
            .map(|Position { stage, lane, after }| (stage, lane, after))
            .collect()
    }

    #[test]
    fn a_barrier_joins_its_lanes() {
        let expected = [
            (1, 1, vec![]),
            (2, 1, vec![0]),
            (2, 2, vec![0]),
            (3, 1, vec![1, 2]),
            (3, 2, vec![1, 2]),
        ];
        assert_eq!(shape(&[1, 2, 0, 2]), expected);
    }

    #[test]
    fn a_pipeline_keeps_its_lanes_apart() {
        let expected =
            [(1, 1, vec![]), (1, 2, vec![]), (2, 1, vec![0]), (2, 2, vec![1]), (3, 1, vec![2, 3])];
        assert_eq!(shape(&[2, 1, 1, 0, 1]), expected);
    }
}
