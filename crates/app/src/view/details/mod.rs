//! A run in depth, for the report and the console: what each step was asked, did and changed.

mod fold;
mod graph;
mod lines;

use std::sync::Arc;

use jiff::Timestamp;
use muleteer_core::{Change, Fault, Grant, PassedOver, Patch, Route, Usage};
use serde_json::Value;

pub(crate) use self::fold::StepsFold;
pub use self::lines::{LineKind, lines};
use crate::App;
use crate::view::runs;
use crate::view::runs::RunReport;

/// A run, and all that is known of its steps.
#[derive(Clone, Debug)]
pub struct RunDetails {
    /// Where it stands.
    pub report: RunReport,
    /// One for each step of its view, in the same order.
    pub steps: Vec<StepDetails>,
    /// When each pass began, and when it last did anything.
    pub passes: Vec<(Timestamp, Timestamp)>,
    /// What each phase used, in the order in which they began. It covers every pass.
    pub by_phase: Vec<Share<Option<String>>>,
    /// The same for each route.
    pub by_route: Vec<Share<Route>>,
}

/// A part of what a run used.
#[derive(Clone, Debug)]
pub struct Share<T> {
    /// The phase or the route.
    pub of: T,
    /// Failed ones too.
    pub attempts: usize,
    /// What they used.
    pub usage: Usage,
}

/// What a step was asked, and what came of it.
#[derive(Clone, Debug, Default)]
pub struct StepDetails {
    /// What its agent was first told. Absent until an attempt has begun.
    pub prompt: Option<String>,
    /// What met its contract.
    pub answer: Option<Arc<Value>>,
    /// Those of every pass, oldest first.
    pub attempts: Vec<AttemptDetails>,
    /// The places, among the run's steps, of those that it waited for, or of its parent.
    pub after: Arc<[usize]>,
    /// The length of the longest chain of steps before it.
    pub stage: usize,
}

/// One try at a step.
#[derive(Clone, Debug)]
pub struct AttemptDetails {
    /// Who tried.
    pub route: Route,
    /// The middleware that chose the route.
    pub decided_by: String,
    /// The routes of its group that came first, and why they were not taken.
    pub passed_over: Vec<PassedOver>,
    /// When it began.
    pub started_at: Timestamp,
    /// Absent while it runs, and if it was killed.
    pub ended_at: Option<Timestamp>,
    /// Why it failed.
    pub fault: Option<Fault>,
    /// What it used.
    pub usage: Usage,
    /// Denied ones too.
    pub tool_calls: usize,
    /// What the gate refused.
    pub denials: Vec<Denial>,
    /// One for each file that it changed.
    pub diff: Vec<FileDiff>,
}

/// A tool call that the gate refused.
#[derive(Clone, Debug)]
pub struct Denial {
    /// Muleteer's name for the tool.
    pub tool: String,
    /// As the model was told.
    pub reason: String,
    /// What would allow it.
    pub grant: Option<Grant>,
}

/// What an attempt did to one file.
#[derive(Clone, Debug)]
pub struct FileDiff {
    /// Which file, and what happened to it.
    pub change: Change,
    /// How its content changed.
    pub patch: Patch,
}

impl StepDetails {
    /// What its attempts changed, one attempt after another.
    pub fn diff(&self) -> impl Iterator<Item = &FileDiff> {
        self.attempts.iter().flat_map(|attempt| &attempt.diff)
    }

    /// What its attempts were refused.
    pub fn denials(&self) -> impl Iterator<Item = &Denial> {
        self.attempts.iter().flat_map(|attempt| &attempt.denials)
    }
}

/// The run called `name`, in depth.
pub fn read(app: &App, name: &str) -> Result<RunDetails, Fault> {
    let mut fold = StepsFold::default();
    let report = runs::report_with(app, name, |record| fold.apply(record))?;
    Ok(fold.finish(report))
}
