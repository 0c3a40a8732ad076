//! What a run may use, and what it has used.

use muleteer_core::{Fault, FaultKind, Usage, Watchdogs, text};

/// Tokens and cost count over all of a run's passes. Reused steps count as steps.
#[derive(Clone, Debug)]
pub struct Limits {
    /// How many steps may run at once.
    pub concurrency: usize,
    /// How often a step may wait for a route, counted from its last finished turn.
    pub retries: u32,
    /// Per step.
    pub max_turns: u32,
    pub max_steps: usize,
    pub max_output_tokens: Option<u64>,
    /// In dollars.
    pub max_cost: Option<f64>,
    /// Sleep until spent quota returns, instead of pausing.
    pub wait_for_quota: bool,
    /// A step that misses its contract gives null, instead of halting the run.
    pub keep_going: bool,
    pub watchdogs: Watchdogs,
}

/// What counts against [`Limits`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spending {
    /// The steps that this pass has reused or admitted.
    pub(crate) steps: usize,
    output_tokens: u64,
    /// Unlike [`Usage::cost`], this stays known when a request has no price.
    cost: f64,
}

impl Spending {
    pub(crate) fn add(&mut self, usage: Usage) {
        self.output_tokens = self.output_tokens.saturating_add(usage.tokens.output);
        self.cost += usage.cost.unwrap_or_default();
    }

    /// Why the run called `run` may send no further request.
    pub(crate) fn request_refusal(&self, limits: &Limits, run: &str) -> Option<Fault> {
        let Self { output_tokens: output, cost, .. } = *self;
        let (message, flag) = match (limits.max_output_tokens, limits.max_cost) {
            (Some(limit), _) if output >= limit => (
                format!("the run has used {output} output tokens, and its limit is {limit}"),
                "--max-output-tokens",
            ),
            (_, Some(limit)) if cost >= limit => {
                (format!("the run has cost ${cost:.4}, and its limit is ${limit}"), "--max-cost")
            }
            _ => return None,
        };
        Some(limit_reached(message, run, flag))
    }

    /// Why the run called `run` may admit no further step.
    pub(crate) fn step_refusal(&self, limits: &Limits, run: &str) -> Option<Fault> {
        (self.steps >= limits.max_steps).then(|| {
            let limit = text::counted(limits.max_steps, "step");
            limit_reached(format!("the run has reached its limit of {limit}"), run, "--max-steps")
        })
    }
}

fn limit_reached(message: String, run: &str, flag: &str) -> Fault {
    Fault::new(FaultKind::Budget, message).hint(format!(
        "go on with `muleteer resume {run} {flag} N`, where N is a higher limit for the whole run"
    ))
}
