//! What is counted, and how.

use muleteer_core::{FaultKind, Usage};
use muleteer_journal::{AttemptFacts, RunFacts};
use serde::Serialize;

/// What some steps came to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// The runs that they were part of.
    pub runs: u64,
    /// Those that succeeded or failed here.
    pub steps: u64,
    /// Those that did neither, being paused, stopped or still at work. Only their usage counts.
    pub unfinished: u64,
    /// Those that gave their answer here.
    pub succeeded: u64,
    /// Those whose answer was passed, by its files and checks or by a verdict, and not rejected.
    pub verified: u64,
    /// Those that another route took over after a fault here.
    pub fallbacks: u64,
    /// Those that missed their contract here, or whose answer was rejected.
    pub rejections: u64,
    /// `succeeded`, as a share of `steps`.
    pub success_rate: Option<f64>,
    /// `verified`, as a share of `steps`.
    pub verified_rate: Option<f64>,
    /// How long the attempts of a step that succeeded took.
    pub median_ms: Option<u64>,
    /// The same, at the 95th percentile.
    pub p95_ms: Option<u64>,
    /// What every attempt used, whatever came of it.
    #[serde(flatten)]
    pub usage: Usage,
    /// All that cost, divided by `verified`.
    pub cost_per_verified: Option<f64>,
}

/// Some attempts at one step, such as those of one route.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepResult {
    /// Absent if it was cut short, through no fault of its own.
    pub(crate) answered: Option<bool>,
    /// It answered, and no verdict has rejected that.
    pub(crate) accepted: bool,
    pub(crate) verified: bool,
    /// What its last attempt ended with.
    pub(crate) fault: Option<FaultKind>,
    pub(crate) usage: Usage,
    fell_back: bool,
    rejected: bool,
    millis: u64,
}

/// Figures in the making. Steps must come one run after another.
#[derive(Default)]
pub(super) struct Counter {
    sums: Figures,
    last_run: Option<i64>,
    millis: Vec<u64>,
}

impl StepResult {
    /// Made of those of a step's `attempts` whose index `is_ours`.
    pub(crate) fn of(attempts: &[AttemptFacts], is_ours: impl Fn(usize) -> bool) -> Self {
        let mut result = Self::default();
        for (index, attempt) in attempts.iter().enumerate().filter(|&(index, _)| is_ours(index)) {
            let next = attempts.get(index + 1);
            let cut_short = matches!(attempt.fault, Some(FaultKind::Budget | FaultKind::Cancelled));
            let gave_way = attempt.fault.is_some() && !cut_short && next.is_some();
            result.answered = attempt.answered.or(gave_way.then_some(false)).filter(|_| !cut_short);
            result.accepted = result.answered == Some(true) && attempt.passed != Some(false);
            result.verified = result.accepted && attempt.passed.unwrap_or(attempt.assignment.bound);
            result.fault = attempt.fault;
            result.usage += attempt.usage;
            result.fell_back |= gave_way
                && next.is_some_and(|next| next.assignment.route != attempt.assignment.route);
            result.rejected |=
                attempt.fault == Some(FaultKind::Contract) || attempt.passed == Some(false);
            result.millis = result.millis.saturating_add(attempt.millis);
        }
        result
    }
}

impl Counter {
    /// Counts the [`StepResult`] of these attempts.
    pub(super) fn add(
        &mut self,
        run: &RunFacts,
        attempts: &[AttemptFacts],
        is_ours: impl Fn(usize) -> bool,
    ) {
        let (result, sums) = (StepResult::of(attempts, is_ours), &mut self.sums);
        sums.runs += u64::from(self.last_run.replace(run.id) != Some(run.id));
        sums.usage += result.usage;
        let Some(answered) = result.answered else {
            sums.unfinished += 1;
            return;
        };
        sums.steps += 1;
        sums.succeeded += u64::from(answered);
        sums.verified += u64::from(result.verified);
        sums.fallbacks += u64::from(result.fell_back);
        sums.rejections += u64::from(result.rejected);
        self.millis.extend(answered.then_some(result.millis));
    }

    pub(super) fn figures(&mut self) -> Figures {
        self.millis.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (self.millis.len() * percent).div_ceil(100);
            self.millis.get(rank.checked_sub(1)?).copied()
        };
        let per = |amount: f64, count: u64| (count > 0).then(|| amount / count as f64);
        let Figures { steps, succeeded, verified, usage, .. } = self.sums;
        Figures {
            success_rate: per(succeeded as f64, steps),
            verified_rate: per(verified as f64, steps),
            median_ms: percentile(50),
            p95_ms: percentile(95),
            cost_per_verified: usage.cost.and_then(|cost| per(cost, verified)),
            ..self.sums.clone()
        }
    }
}
