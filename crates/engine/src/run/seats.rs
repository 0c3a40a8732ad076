//! Who holds the run's slots, and who holds or waits for a place at each provider.

use std::collections::{HashMap, HashSet, VecDeque};

use super::StepNo;

#[derive(Debug, Default)]
pub(super) struct Seats {
    /// Each step that holds a slot, and the provider that it is using, if it is not waiting.
    slots: HashMap<StepNo, Option<String>>,
    providers: HashMap<String, Provider>,
}

#[derive(Debug, Default)]
struct Provider {
    busy: HashSet<StepNo>,
    /// Steps that found it full. They hold no slot, so other providers' steps pass them.
    line: VecDeque<StepNo>,
    /// How many of the line may now try again.
    openings: usize,
    /// Turns finished in this pass.
    turns: u64,
    /// Turns finished under its throttle, since that last eased.
    throttled_turns: usize,
}

impl Seats {
    /// How many slots are taken.
    pub(super) fn taken(&self) -> usize {
        self.slots.len()
    }

    /// How many attempts are at work on `provider`.
    pub(super) fn busy_at(&self, provider: &str) -> usize {
        self.providers.get(provider).map_or(0, |provider| provider.busy.len())
    }

    /// How many attempts are at work, and not waiting for a child.
    pub(super) fn busy(&self) -> usize {
        self.providers.values().map(|provider| provider.busy.len()).sum()
    }

    /// Gives `step` a slot, and a place at `provider` if it names one.
    pub(super) fn sit(&mut self, step: StepNo, provider: Option<&str>) {
        self.leave(step);
        self.slots.insert(step, provider.map(str::to_owned));
        if let Some(provider) = provider {
            self.providers.entry(provider.to_owned()).or_default().busy.insert(step);
        }
    }

    /// Frees whatever `step` holds.
    pub(super) fn leave(&mut self, step: StepNo) {
        if let Some(provider) =
            self.slots.remove(&step).flatten().and_then(|name| self.providers.get_mut(&name))
        {
            provider.busy.remove(&step);
            provider.openings = provider.line.len();
        }
    }

    /// Puts `step` in line for `provider`, which is full. Those behind it need not look.
    pub(super) fn queue_for(&mut self, step: StepNo, provider: &str) {
        self.leave(step);
        let provider = self.providers.entry(provider.to_owned()).or_default();
        provider.line.insert(provider.line.partition_point(|&earlier| earlier < step), step);
        provider.openings = 0;
    }

    /// A step in line whose provider may have room for it.
    pub(super) fn call_next(&mut self) -> Option<StepNo> {
        let provider = self.providers.values_mut().find(|provider| provider.openings > 0)?;
        provider.openings -= 1;
        provider.line.pop_front()
    }

    /// How many turns have been finished at `provider`.
    pub(super) fn turns_at(&self, provider: &str) -> u64 {
        self.providers.get(provider).map_or(0, |provider| provider.turns)
    }

    /// Counts a finished turn, and says when a provider throttled to `limit` has had that many.
    pub(super) fn count_turn(&mut self, provider: &str, limit: Option<usize>) -> bool {
        let provider = self.providers.entry(provider.to_owned()).or_default();
        provider.turns += 1;
        let Some(limit) = limit else { return false };
        provider.throttled_turns += 1;
        let earned = provider.throttled_turns >= limit;
        if earned {
            (provider.throttled_turns, provider.openings) = (0, provider.line.len());
        }
        earned
    }
}
