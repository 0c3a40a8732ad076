//! Tokens and what they cost.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Token counts. The four never overlap: `input` leaves out what was read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        [self.input, self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        // The counts come from servers, so they can be anything.
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For what is sent.
    pub input: f64,
    /// For what the model writes.
    pub output: f64,
    /// For input that the cache holds. The default is `input`.
    pub cache_read: Option<f64>,
    /// For input that enters the cache. The default is `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// What `tokens` cost, in dollars.
    pub fn of(&self, tokens: Tokens) -> f64 {
        let millionths = tokens.input as f64 * self.input
            + tokens.output as f64 * self.output
            + tokens.cache_read as f64 * self.cache_read.unwrap_or(self.input)
            + tokens.cache_write as f64 * self.cache_write.unwrap_or(self.input);
        millionths / 1e6
    }
}

/// What one or more requests used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// As the provider counted them.
    pub tokens: Tokens,
    /// In dollars. Absent when nothing was used, or when any part has no known price.
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost = match (self.cost, other.cost) {
            (Some(ours), Some(theirs)) => Some(ours + theirs),
            (cost, None) if other.tokens.total() == 0 => cost,
            (None, cost) if self.tokens.total() == 0 => cost,
            _ => None,
        };
        self.tokens += other.tokens;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unknown_price_makes_the_sum_unknown() {
        let tokens = Tokens { output: 5, ..Tokens::default() };
        let mut sum = Usage::default();
        sum += Usage { tokens, cost: Some(0.5) };
        sum += Usage::default();
        assert_eq!(sum.cost, Some(0.5));
        sum += Usage { tokens, cost: None };
        sum += Usage { tokens, cost: Some(0.5) };
        assert_eq!((sum.cost, sum.tokens.output), (None, 15));
    }
}
