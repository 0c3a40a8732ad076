//! Works out which steps each step waited for, from the order of a pass's events.
//!
//! A source asks for steps in batches, each prompted by an answer. A batch follows the step that gave
//! that answer. It also follows the answered steps that nothing follows yet, if the rest of their
//! batch is answered too, or if no step is open: that is a barrier.

use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    /// For each batch, how many of its steps have not ended.
    open: Vec<usize>,
    /// The steps that have ended and that nothing follows yet, the latest last.
    unfollowed: Vec<usize>,
    /// What the latest batch follows, while more steps may join it.
    asking: Option<Arc<[usize]>>,
}

#[derive(Clone, Debug)]
struct Node {
    stage: usize,
    /// Absent for a child, whose answer the source never sees, and once the step has ended.
    open_in: Option<usize>,
    batch: usize,
}

impl Graph {
    /// Adds the next step. Gives the steps that it follows, and its stage.
    pub(super) fn ask(&mut self, parent: Option<usize>) -> (Arc<[usize]>, usize) {
        let after = match (parent, self.asking.clone()) {
            (Some(parent), _) => Arc::from([parent]),
            (None, Some(after)) => after,
            (None, None) => {
                let after = self.take_awaited();
                self.open.push(0);
                self.asking.insert(after).clone()
            }
        };
        let batch = self.open.len().saturating_sub(1);
        let open_in = parent.is_none().then_some(batch);
        if open_in.is_some() {
            self.open[batch] += 1;
        }
        let stage = after.iter().map(|&step| self.nodes[step].stage + 1).max().unwrap_or(0);
        self.nodes.push(Node { stage, open_in, batch });
        (after, stage)
    }

    /// Records that the step at `index` has been answered or lost.
    pub(super) fn settle(&mut self, index: usize) {
        if let Some(batch) = self.nodes[index].open_in.take() {
            self.open[batch] -= 1;
            self.unfollowed.push(index);
            self.asking = None;
        }
    }

    fn take_awaited(&mut self) -> Arc<[usize]> {
        let Some(&last) = self.unfollowed.last() else { return Arc::default() };
        let (is_idle, batch) = (self.open.iter().all(|&open| open == 0), self.nodes[last].batch);
        let is_awaited = |step: &mut usize| {
            is_idle || *step == last || (self.nodes[*step].batch == batch && self.open[batch] == 0)
        };
        self.unfollowed.extract_if(.., is_awaited).collect()
    }
}
