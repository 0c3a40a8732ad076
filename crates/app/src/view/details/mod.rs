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

/// A run, with the details of each step.
#[derive(Clone, Debug)]
pub struct RunDetails {
    pub report: RunReport,
    /// One for each step of the report's view, in the same order.
    pub steps: Vec<StepDetails>,
    /// When each pass began, and when it last did anything.
    pub passes: Vec<(Timestamp, Timestamp)>,
    /// What each phase used in all passes, in the order in which the phases began.
    pub by_phase: Vec<Share<Option<String>>>,
    /// What each route used in all passes.
    pub by_route: Vec<Share<Route>>,
}

/// A part of what a run used.
#[derive(Clone, Debug)]
pub struct Share<T> {
    /// The phase or the route.
    pub of: T,
    /// Includes failed attempts.
    pub attempts: usize,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default)]
pub struct StepDetails {
    /// The agent's first message. Absent until an attempt has begun.
    pub prompt: Option<String>,
    pub answer: Option<Arc<Value>>,
    /// The attempts of every pass, oldest first.
    pub attempts: Vec<AttemptDetails>,
    /// The indexes of the steps that this one waited for, or of its parent.
    pub after: Arc<[usize]>,
    /// The length of the longest chain of steps before this one.
    pub stage: usize,
}

#[derive(Clone, Debug)]
pub struct AttemptDetails {
    pub route: Route,
    /// The middleware that chose the route.
    pub decided_by: String,
    /// The group's earlier routes, and why they were not taken.
    pub passed_over: Vec<PassedOver>,
    pub started_at: Timestamp,
    /// Absent while the attempt runs, and if it was killed.
    pub ended_at: Option<Timestamp>,
    pub fault: Option<Fault>,
    pub usage: Usage,
    /// Includes denied calls.
    pub tool_calls: usize,
    pub denials: Vec<Denial>,
    pub diff: Vec<FileDiff>,
}

/// A tool call that the gate refused.
#[derive(Clone, Debug)]
pub struct Denial {
    /// Muleteer's name for the tool.
    pub tool: String,
    pub reason: String,
    /// The grant that would allow the call.
    pub grant: Option<Grant>,
}

/// What an attempt did to one file.
#[derive(Clone, Debug)]
pub struct FileDiff {
    pub change: Change,
    pub patch: Patch,
}

impl StepDetails {
    /// The changes of every attempt, oldest first.
    pub fn diff(&self) -> impl Iterator<Item = &FileDiff> {
        self.attempts.iter().flat_map(|attempt| &attempt.diff)
    }

    pub fn denials(&self) -> impl Iterator<Item = &Denial> {
        self.attempts.iter().flat_map(|attempt| &attempt.denials)
    }
}

/// Reads every event of the run called `name`.
pub fn read(app: &App, name: &str) -> Result<RunDetails, Fault> {
    let mut fold = StepsFold::default();
    let report = runs::report_with(app, name, |record| fold.apply(record))?;
    Ok(fold.finish(report))
}
