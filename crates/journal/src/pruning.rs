//! Removes old runs.

use std::fs;

use jiff::Timestamp;
use muleteer_core::Fault;
use rusqlite::{Transaction, TransactionBehavior};

use crate::holder::HolderProof;
use crate::runs::select_any;
use crate::{IdleJournal, Journal, Lock, RunEntry};

impl Journal {
    /// Every run, oldest first, with those that `--fresh` set aside.
    pub fn every_run(&self) -> Result<Vec<RunEntry>, Fault> {
        self.with_db(|db| Ok(select_any(db, "TRUE", ())?.into_iter().rev().collect()))
    }

    /// When `run` last did anything.
    pub fn last_active(&self, run: &RunEntry) -> Result<Timestamp, Fault> {
        self.with_db(|db| {
            let last: Option<i64> = db.query_one(
                "SELECT (SELECT at FROM events WHERE run = ?1 ORDER BY id DESC LIMIT 1)",
                [run.id],
                |row| row.get(0),
            )?;
            Ok(last.map_or(Ok(run.started_at), Timestamp::from_millisecond)?)
        })
    }

    /// Keeps `run` from being resumed, unless it is live.
    pub fn hold(&self, run: &RunEntry) -> Result<Option<Lock>, Fault> {
        self.with_db(|_| Ok(Lock::take(&self.lock_path(run.id))?))
    }

    /// Deletes `run`, and its rows in every table that refers to runs.
    pub fn remove(&self, run: &RunEntry, _held: Lock) -> Result<(), Fault> {
        self.with_db(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let mut referrers = db.prepare(
                "SELECT t.name, k.\"from\" FROM sqlite_schema t, pragma_foreign_key_list(t.name) k \
                 WHERE t.type = 'table' AND k.\"table\" = 'runs'",
            )?;
            let referrers = referrers.query_map((), |row| Ok((row.get(0)?, row.get(1)?)))?;
            for (table, column) in referrers.collect::<Result<Vec<(String, String)>, _>>()? {
                db.execute(&format!("DELETE FROM \"{table}\" WHERE \"{column}\" = ?1"), [run.id])?;
            }
            db.execute("DELETE FROM runs WHERE id = ?1", [run.id])?;
            Ok(transaction.commit()?)
        })?;
        let _ = fs::remove_file(HolderProof::path(&self.lock_path(run.id)));
        let _ = fs::remove_file(self.lock_path(run.id));
        Ok(())
    }

    /// Gives free pages back to the disk, unless that would hold up a live run. New runs use them either way.
    pub fn compact(&self) {
        if let Ok(_idle) = IdleJournal::acquire(&self.folder) {
            let _ = self.db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);");
        }
    }
}
