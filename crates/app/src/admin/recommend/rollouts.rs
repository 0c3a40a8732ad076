//! Whether a rollout should get more runs, or none.

use std::collections::BTreeMap;

use jiff::Timestamp;
use muleteer_config::{Program, Rollout};
use muleteer_core::{Route, RunStatus, Usage};
use muleteer_journal::{AttemptFacts, RunFacts};

use super::estimate::{Confidence, Trials};
use super::evidence::{Evidence, MIN_RUNS, Sample, Unit};
use super::{Finding, SettingsChange, Study};
use crate::view::stats::StepResult;

const MIDDLEWARE: &str = "rollout";
const SAME_NAME_LIMIT: &str = "An arm is known by its rollout's name, so runs from before a change to \
    the script, the usual route, or the rollout's runner or thinking level count too.";

pub(super) struct RolloutStudy {
    name: String,
    program: String,
    percent: f64,
    /// What the rollout's `model` resolves to today, if it has one.
    routes: Option<Vec<Route>>,
    /// When a recommendation last raised the rollout's share.
    ramped_at: Option<Timestamp>,
    runs: BTreeMap<i64, RolloutRun>,
}

struct RolloutRun {
    treated: bool,
    is_ok: bool,
    /// The run changed arms on a resume, or used a model that the rollout no longer names.
    is_excluded: bool,
    has_verified_step: bool,
    usage: Usage,
    at: Timestamp,
}

impl RolloutStudy {
    pub(super) fn new(
        rollout: &Rollout,
        routes: Option<Vec<Route>>,
        ramped_at: Option<Timestamp>,
    ) -> Self {
        let Rollout { name, program, percent, .. } = rollout.clone();
        let name = name.unwrap_or_else(|| program.clone());
        Self { name, program, percent, routes, ramped_at, runs: BTreeMap::new() }
    }

    fn arm(&self, treated: bool) -> impl Iterator<Item = (&i64, &RolloutRun)> {
        self.runs.iter().filter(move |(_, run)| run.treated == treated && !run.is_excluded)
    }

    fn sample(&self, treated: bool) -> Result<Sample, String> {
        let mut trials = Trials::default();
        for (&id, run) in self.arm(treated) {
            trials.add(id, run.is_ok, run.is_ok && run.has_verified_step, run.usage);
        }
        let name = if treated { "the treated arm" } else { "the control arm" };
        Sample::of(name, &trials, Confidence::across(1)).ok_or_else(|| {
            format!("{name} has {} of the {MIN_RUNS} runs that a comparison needs", trials.runs())
        })
    }

    /// Doubles the share, so that a mistake is found before it has reached every run.
    fn next_share(&self) -> Result<u8, String> {
        if self.percent >= 100.0 {
            return Err(
                "it does better, and has every run; make its route the program's".to_owned()
            );
        }
        let is_new = |run: &RolloutRun| self.ramped_at.is_none_or(|ramped_at| run.at > ramped_at);
        match self.arm(true).filter(|(_, run)| is_new(run)).count() {
            MIN_RUNS.. => Ok((self.percent * 2.0).ceil().min(100.0) as u8),
            new => Err(format!(
                "the treated arm has {new} of the {MIN_RUNS} new runs that a further ramp needs"
            )),
        }
    }
}

impl Study for RolloutStudy {
    fn subject(&self) -> String {
        format!("rollout `{}`", self.name)
    }

    fn add_step(&mut self, run: &RunFacts, attempts: &[AttemptFacts]) {
        let is_ok = match run.ended {
            Some(RunStatus::Ok) => true,
            Some(RunStatus::Partial | RunStatus::Failed) => false,
            Some(RunStatus::Running | RunStatus::Paused | RunStatus::Interrupted) | None => return,
        };
        for AttemptFacts { assignment, usage, at, .. } in attempts {
            let is_covered =
                [assignment.program.as_str(), Program::DEFAULT].contains(&self.program.as_str());
            let Some(arm) =
                assignment.arm.as_ref().filter(|arm| is_covered && arm.rollout == self.name)
            else {
                continue;
            };
            let seen = self.runs.entry(run.id).or_insert(RolloutRun {
                treated: arm.treated,
                is_ok,
                is_excluded: false,
                has_verified_step: false,
                usage: Usage::default(),
                at: *at,
            });
            let is_outdated = assignment.decided_by == MIDDLEWARE
                && self.routes.as_ref().is_some_and(|routes| {
                    routes.iter().all(|route| route.model != assignment.route.model)
                });
            seen.is_excluded |= is_outdated || arm.treated != seen.treated;
            seen.has_verified_step |= StepResult::of(attempts, |_| true).verified;
            seen.usage += *usage;
        }
    }

    fn conclude(&self) -> Result<Finding, String> {
        let (rollout, program) = (self.name.clone(), self.program.clone());
        let (from, subject) = (self.percent, self.subject());
        if from <= 0.0 {
            return Err("it gets no runs".to_owned());
        }
        let (treated, control) = (self.sample(true)?, self.sample(false)?);
        let successes = (treated.succeeded + control.succeeded) as f64;
        let ramp = Evidence::new(Unit::Run, control.clone(), treated.clone());
        let revert = Evidence::new(Unit::Run, treated, control);
        let (summary, change, to, ground, evidence) = match (ramp.ground(), revert.ground()) {
            (Some(ground), _) => {
                let to = self.next_share()?;
                let summary = format!("ramp {subject} from {from}% to {to}%");
                (summary, SettingsChange::Ramp { rollout, program, from, to }, to, ground, ramp)
            }
            (_, Some(ground)) => {
                let summary = format!("revert {subject} from {from}% to 0%");
                (summary, SettingsChange::Revert { rollout, program, from }, 0, ground, revert)
            }
            (None, None) => {
                let objection = ramp.objection().or_else(|| revert.objection());
                return Err(objection.unwrap_or("neither arm does better beyond chance".to_owned()));
            }
        };
        let moved = successes * (f64::from(to) - from).abs() / 100.0;
        Ok(Finding {
            summary,
            change,
            ground,
            evidence,
            moved,
            limits: vec![SAME_NAME_LIMIT.to_owned()],
        })
    }
}
