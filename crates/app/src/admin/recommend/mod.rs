//! Changes to groups and rollouts that the journal speaks for. Nothing is applied unasked.

mod analyst;
mod estimate;
mod evidence;
mod groups;
mod responses;
mod rollouts;
mod survey;

use std::path::PathBuf;

use jiff::Timestamp;
use muleteer_config::{Scope, Settings, Sheet};
use muleteer_core::{Fault, FaultKind};
use muleteer_journal::{AttemptFacts, Journal, RunFacts};
use serde::{Deserialize, Serialize};

pub use self::analyst::{Analysis, Opinion, analyse};
pub use self::estimate::Estimate;
pub use self::evidence::{Evidence, Ground, Sample, Unit};
use self::responses::Response;
use self::survey::survey;
use crate::App;
use crate::admin::settings;

/// A conclusion for each group and rollout.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Recommendations {
    /// With those that are ignored.
    pub proposals: Vec<Proposal>,
    /// The rest.
    pub undecided: Vec<Undecided>,
}

/// A group or a rollout for which nothing is proposed.
#[derive(Clone, Debug, Serialize)]
pub struct Undecided {
    /// Its kind and its name.
    pub subject: String,
    /// Why not.
    pub reason: String,
}

/// One change, and all that speaks for it.
#[derive(Clone, Debug, Serialize)]
pub struct Proposal {
    /// The same for as long as the change is proposed and the settings that it changes stand.
    pub id: String,
    /// The change, in a line.
    pub summary: String,
    /// The change.
    pub change: Change,
    /// The scope that it would be made in.
    pub scope: Scope,
    /// That scope's file.
    pub file: PathBuf,
    /// Why.
    pub ground: Ground,
    /// The numbers.
    pub evidence: Evidence,
    /// Dollars in 30 days like the last. Below zero, the change costs more.
    pub expected_saving: Option<Estimate>,
    /// What the evidence does not show, in whole sentences.
    pub limits: Vec<String>,
    /// The user has set it aside.
    pub ignored: bool,
    /// The latest word of an analyst.
    pub analysis: Option<Analysis>,
}

/// An edit to the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Change {
    /// Move a route of `group` between these positions, counted from 1.
    Reorder { group: String, from: usize, to: usize },
    /// Raise the percentage of the `rollout` of `program`.
    Ramp { rollout: String, program: String, from: f64, to: u8 },
    /// Set that percentage to zero.
    Revert { rollout: String, program: String, from: f64 },
}

/// A change that has been saved.
#[derive(Clone, Debug, Serialize)]
pub struct Applied {
    /// That of its proposal.
    pub id: String,
    /// The change, in a line.
    pub summary: String,
    /// The change.
    pub change: Change,
    /// Where it was made.
    pub file: PathBuf,
}

/// Gathers the evidence on one group or rollout.
trait Study {
    /// Its kind and its name.
    fn subject(&self) -> String;

    /// Takes in one step, which may have nothing to do with it.
    fn see(&mut self, run: &RunFacts, attempts: &[AttemptFacts]);

    /// What should change, or why nothing should.
    fn conclude(&self) -> Result<Finding, String>;
}

struct Finding {
    summary: String,
    change: Change,
    ground: Ground,
    evidence: Evidence,
    /// How many of the period's successes the change would have moved to the other side.
    moved: f64,
    limits: Vec<String>,
}

/// What the last 30 days suggest for this project's settings.
pub fn list(app: &App) -> Result<Recommendations, Fault> {
    let editor = settings::editor(app)?;
    survey(app, &editor, &editor.settings()?)
}

/// The proposal called `id`, unless it is stale.
pub fn find(app: &App, id: &str) -> Result<Proposal, Fault> {
    list(app)?.take(id)
}

/// Makes the change, if it is still proposed once the settings are locked.
pub fn apply(app: &App, id: &str) -> Result<Applied, Fault> {
    app.reserve_for_the_user("apply a proposal")?;
    let editor = settings::editor(app)?;
    let applied = editor.edit(find(app, id)?.scope, |sheet, settings| {
        let Proposal { id, summary, change, file, .. } =
            survey(app, &editor, &settings)?.take(id)?;
        change.make(sheet, &settings)?;
        Ok(Applied { id, summary, change, file })
    })?;
    // The edit is saved, and must not be reported as failed. This only paces the next ramp.
    let response = Response::Applied { change: applied.change.clone(), at: Timestamp::now() };
    let _ = respond(app, &response);
    Ok(applied)
}

/// Sets a proposal aside. It can still be shown and applied.
pub fn ignore(app: &App, id: &str) -> Result<Proposal, Fault> {
    app.reserve_for_the_user("ignore a proposal")?;
    let proposal = find(app, id)?;
    if !proposal.ignored {
        respond(app, &Response::Ignored { id: proposal.id.clone() })?;
    }
    Ok(Proposal { ignored: true, ..proposal })
}

fn respond(app: &App, response: &Response) -> Result<(), Fault> {
    Journal::open(&app.folders.data)?.respond(response)
}

impl Recommendations {
    fn take(self, id: &str) -> Result<Proposal, Fault> {
        self.proposals.into_iter().find(|proposal| proposal.id == id.trim()).ok_or_else(|| {
            Fault::new(FaultKind::Usage, format!("proposal `{id}` is stale, or was never made")).hint(
                "a proposal lapses when its settings change or the evidence no longer supports it; \
                 `muleteer recommend` lists those that stand",
            )
        })
    }
}

impl Change {
    fn make(&self, sheet: &mut Sheet, settings: &Settings) -> Result<(), Fault> {
        let (program, percent) = match self {
            Self::Reorder { group, from, to } => {
                let mut order = Vec::from_iter(0..sheet.group(group)?.routes.len());
                if let Some(passed) = order.get_mut(to - 1..*from) {
                    passed.rotate_right(1);
                }
                return sheet.arrange(group, &order);
            }
            Self::Ramp { program, to, .. } => (program, *to),
            Self::Revert { program, .. } => (program, 0),
        };
        let index = settings.rollouts.iter().position(|rollout| rollout.program == *program);
        index.map_or(Ok(()), |index| sheet.set_percent(index, percent))
    }
}
