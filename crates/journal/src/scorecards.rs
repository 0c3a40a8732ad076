//! The scorecards of `parity`, stored as opaque JSON.

use muleteer_core::Fault;
use rusqlite::OptionalExtension as _;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Journal, RunEntry};

impl Journal {
    /// Keeps `scorecard` for as long as `run`, the first of its comparison, is kept.
    pub fn keep_scorecard(&self, run: &RunEntry, scorecard: &impl Serialize) -> Result<(), Fault> {
        self.with_db(|db| {
            db.execute(
                "REPLACE INTO scorecards (run, scorecard) VALUES (?1, ?2)",
                (run.id, serde_json::to_string(scorecard)?),
            )?;
            Ok(())
        })
    }

    /// The scorecard of the comparison that began with `run`.
    pub fn scorecard<T: DeserializeOwned>(&self, run: &RunEntry) -> Result<Option<T>, Fault> {
        self.with_db(|db| {
            let select = "SELECT scorecard FROM scorecards WHERE run = ?1";
            let stored: Option<String> =
                db.query_one(select, [run.id], |row| row.get(0)).optional()?;
            Ok(stored.as_deref().map(serde_json::from_str).transpose()?)
        })
    }
}
