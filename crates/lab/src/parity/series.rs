//! The runs of one comparison: their names, and the scorecard that the journal keeps for them.

use muleteer_app::{App, RunEntry, view};
use muleteer_core::Fault;

use super::Scorecard;

const PREFIX: &str = "parity-";

/// What the names of a comparison's runs begin with.
pub(super) struct Series(String);

impl Series {
    pub(super) fn new() -> Self {
        Self(format!("{PREFIX}{:06x}", fastrand::u32(..1 << 24)))
    }

    /// The name of a run. The first has the number 1.
    pub(super) fn run(&self, number: usize) -> String {
        format!("{}-{number}", self.0)
    }

    pub(super) fn save(&self, app: &App, card: &Scorecard) -> Result<(), Fault> {
        if card.routes.iter().all(|route| route.runs.is_empty()) {
            return Ok(());
        }
        let (journal, first) = view::runs::find(app, &self.run(1))?;
        journal.keep_scorecard(&first, card)
    }
}

/// The scorecard of the comparison that `run` was part of, once that has ended.
pub fn scorecard_of(app: &App, run: &RunEntry) -> Result<Option<Scorecard>, Fault> {
    let series = run.name.rsplit_once('-').filter(|(series, _)| series.starts_with(PREFIX));
    let first = series.map(|(series, _)| view::runs::find(app, &Series(series.to_owned()).run(1)));
    let Some(Ok((journal, first))) = first else { return Ok(None) };
    let has_run = |card: &Scorecard| {
        card.routes.iter().flat_map(|route| &route.runs).any(|score| score.run == run.name)
    };
    Ok(journal.scorecard(&first)?.filter(has_run))
}
