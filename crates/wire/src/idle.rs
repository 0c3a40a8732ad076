//! Decides when a reply has stalled.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// A model may think for long while it sends only keep-alives, so they get this many idle timeouts.
const KEEP_ALIVE_FACTOR: u32 = 6;

/// Times out when a reply is silent for the idle timeout, or sends only keep-alives for much longer.
pub struct IdleTimer {
    limit: Duration,
    state: Mutex<TimerState>,
}

#[derive(Clone, Copy)]
struct TimerState {
    grew: Instant,
    heard: Instant,
    max_silence: Duration,
    max_without_growth: Duration,
}

impl IdleTimer {
    pub fn new(limit: Duration) -> Self {
        let now = Instant::now();
        let max_without_growth = limit.saturating_mul(KEEP_ALIVE_FACTOR);
        let state = TimerState { grew: now, heard: now, max_silence: limit, max_without_growth };
        Self { limit, state: Mutex::new(state) }
    }

    /// Records that the reply grew.
    pub fn progress(&self) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        (state.grew, state.heard) = (now, now);
    }

    /// Records a sign of life. Returns whether keep-alives alone have taken the reply past the idle
    /// timeout. The listener must then hear of them, or the stall watchdog would end the reply.
    pub fn keep_alive(&self) -> bool {
        let mut state = self.state.lock();
        state.heard = Instant::now();
        state.heard - state.grew >= self.limit
    }

    /// Allows for a program that reports keep-alives only once in each `interval`.
    pub fn expect_keep_alives_every(&self, interval: Duration) {
        self.state.lock().max_silence = self.limit.max(interval);
    }

    /// From now on, waits at most `grace` for growth, whatever else arrives.
    pub(crate) fn shorten(&self, grace: Duration) {
        self.state.lock().max_without_growth = self.limit.min(grace);
    }

    /// Waits for `next`. The error is the limit that ran out.
    pub async fn wait<T>(&self, next: impl Future<Output = T>) -> Result<T, Duration> {
        let left = |since: Instant, limit: Duration| {
            limit.checked_sub(since.elapsed()).filter(|left| !left.is_zero()).ok_or(limit)
        };
        let mut next = pin!(next);
        loop {
            let TimerState { grew, heard, max_silence, max_without_growth } = *self.state.lock();
            let left = left(heard, max_silence)?.min(left(grew, max_without_growth)?);
            if let Ok(value) = timeout(left, &mut next).await {
                return Ok(value);
            }
        }
    }
}
