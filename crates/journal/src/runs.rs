//! The list of runs: finding one, starting one, and claiming one.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use muleteer_core::{Event, Fault, FaultKind, RunStatus, Usage, stored};
use rusqlite::{Connection, Params, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::BoxError;
use crate::{Journal, Lock, PassNumber, Writer, idle, lock};

#[derive(Clone, Debug, PartialEq)]
pub struct RunEntry {
    pub(crate) id: i64,
    /// The project's root.
    pub project: PathBuf,
    /// Unique within the project.
    pub name: String,
    /// The workflow's name, or `task`.
    pub program: String,
    pub simulated: bool,
    /// When the first pass began.
    pub started_at: Timestamp,
    pub tally: Tally,
    /// The run's latest pass.
    pub claim: PassNumber,
}

/// What a list of runs shows, kept beside the events so that listing need not read them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// How the last pass ended. Absent while it runs, and if it was killed.
    pub ended: Option<RunStatus>,
    /// The steps that the last pass asked for.
    pub steps: usize,
    /// How many of `steps` have an answer.
    pub answered: usize,
    /// All that the run has used, in every pass.
    pub usage: Usage,
}

/// A run to start, or to continue if its name is taken.
#[derive(Clone, Debug)]
pub struct NewRun<'a> {
    /// The project's root.
    pub project: &'a Path,
    /// Without one, it gets the next of `r1`, `r2` and so on.
    pub name: Option<&'a str>,
    /// The workflow's name, or `task`.
    pub program: &'a str,
    pub simulated: bool,
    /// Set aside a run of this name instead of continuing it.
    pub fresh: bool,
    /// What `resume` needs to start the run again.
    pub launch: Value,
}

impl Tally {
    /// A status of an unknown kind is read as none.
    pub(crate) fn parse(json: &str) -> Result<Self, BoxError> {
        if let Some(tally) = stored::parse(json)? {
            return Ok(tally);
        }
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(json)?;
        fields.remove("ended");
        Ok(serde_json::from_value(fields.into())?)
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::PassStarted { .. } => *self = Self { usage: self.usage, ..Self::default() },
            Event::StepAsked { .. } => self.steps += 1,
            Event::StepAnswered { .. } | Event::StepReused { .. } => self.answered += 1,
            Event::Progress { event, .. } => self.usage += event.usage(),
            Event::PassEnded { status, .. } => self.ended = Some(*status),
            _ => {}
        }
    }
}

impl Journal {
    /// Every project's runs, newest first.
    pub fn runs(&self) -> Result<Vec<RunEntry>, Fault> {
        self.with_db(|db| select(db, "TRUE", ()))
    }

    /// The newest `most` runs, and then the older ones that have not said how they ended.
    pub fn latest_runs(&self, most: u16) -> Result<Vec<RunEntry>, Fault> {
        let condition = "id IN (\
             SELECT id FROM (SELECT id FROM runs WHERE NOT superseded ORDER BY id DESC LIMIT ?1) \
             UNION ALL SELECT id FROM runs WHERE tally ->> 'ended' IS NULL)";
        self.with_db(|db| select(db, condition, [most]))
    }

    /// How many runs [`runs`](Self::runs) would give.
    pub fn count_runs(&self) -> Result<usize, Fault> {
        self.with_db(|db| {
            let select = "SELECT count(*) FROM runs WHERE NOT superseded";
            Ok(usize::try_from(db.query_one(select, (), |row| row.get::<_, i64>(0))?)?)
        })
    }

    /// The runs called `name`, in any project, newest first.
    pub fn runs_named(&self, name: &str) -> Result<Vec<RunEntry>, Fault> {
        self.with_db(|db| select(db, "name = ?1", [name]))
    }

    /// Reads `run` again.
    pub fn refresh(&self, run: RunEntry) -> Result<RunEntry, Fault> {
        self.with_db(|db| Ok(select(db, "id = ?1", [run.id])?.pop().unwrap_or(run)))
    }

    /// What `run` was last started with.
    pub fn launch(&self, run: &RunEntry) -> Result<Value, Fault> {
        self.with_db(|db| {
            let launch: String =
                db.query_one("SELECT launch FROM launches WHERE run = ?1", [run.id], |row| {
                    row.get(0)
                })?;
            Ok(serde_json::from_str(&launch)?)
        })
    }

    pub fn is_held(&self, run: &RunEntry) -> bool {
        lock::is_held(&self.lock_path(run.id))
    }

    /// Starts or continues `run`, as its only writer.
    pub fn claim(self, run: &NewRun<'_>) -> Result<Writer, Fault> {
        let (entry, lock) = self.with_db(|db| {
            let _setup_lock = idle::lock_setup(&self.folder)?;
            // The lock is taken before the commit, so nobody sees a new run that nobody holds.
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let (entry, lock) = self.find_or_insert(run)?;
            let claim = db.query_one(
                "UPDATE runs SET program = ?2, claim = claim + 1 WHERE id = ?1 RETURNING claim",
                (entry.id, run.program),
                |row| row.get(0).map(PassNumber),
            )?;
            db.execute(
                "REPLACE INTO launches (run, launch) VALUES (?1, ?2)",
                (entry.id, run.launch.to_string()),
            )?;
            transaction.commit()?;
            Ok((RunEntry { program: run.program.to_owned(), claim, ..entry }, lock))
        })?;
        Ok(Writer::new(self, entry, lock))
    }

    /// Becomes the only writer of `run`, and leaves its launch as it is.
    pub fn reclaim(self, run: RunEntry) -> Result<Writer, Fault> {
        let lock = self.with_db(|_| {
            let _setup_lock = idle::lock_setup(&self.folder)?;
            self.lock(&run)
        })?;
        let run = self.refresh(run)?;
        Ok(Writer::new(self, run, lock))
    }

    /// The run that was started last in the project at `root`.
    pub fn latest_in(&self, root: &Path) -> Result<Option<RunEntry>, Fault> {
        let last = "id = (SELECT max(id) FROM runs WHERE project = ?1)";
        self.with_db(|db| Ok(select(db, last, [root.to_string_lossy()])?.pop()))
    }

    /// Becomes the writer of `run`, with the lock that a parent process claimed for it.
    pub fn adopt(self, run: RunEntry, mut lock: Lock) -> Writer {
        lock.prove(&self.lock_path(run.id));
        Writer::new(self, run, lock)
    }

    fn find_or_insert(&self, run: &NewRun<'_>) -> Result<(RunEntry, Lock), BoxError> {
        let project = run.project.to_string_lossy();
        let name = run.name.map_or_else(|| next_name(&self.db), |name| Ok(name.to_owned()))?;
        let find = || {
            select(&self.db, "name = ?1 AND project = ?2", (&name, &project))
                .map(|mut runs| runs.pop())
        };

        if let Some(earlier) = find()? {
            let lock = self.lock(&earlier)?;
            if !run.fresh {
                return if earlier.simulated == run.simulated {
                    Ok((earlier, lock))
                } else {
                    Err(mixed_simulation(&earlier).into())
                };
            }
            self.db.execute("UPDATE runs SET superseded = TRUE WHERE id = ?1", [earlier.id])?;
        }
        let tally = serde_json::to_string(&Tally::default())?;
        self.db.execute(
            "INSERT INTO runs (project, name, program, simulated, started_at, tally) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            (&project, &name, run.program, run.simulated, Timestamp::now().to_string(), tally),
        )?;
        let entry = find()?.ok_or("a new run has vanished")?;
        let lock = self.lock(&entry)?;
        Ok((entry, lock))
    }

    fn lock(&self, run: &RunEntry) -> Result<Lock, BoxError> {
        Ok(Lock::take(&self.lock_path(run.id))?.ok_or_else(|| {
            let name = &run.name;
            let holder = self.holder(run).map_or_else(|| "another process".to_owned(), |pid| format!("process {}", pid.as_raw_nonzero()));
            Fault::new(FaultKind::Usage, format!("run {name} is already running, in {holder}"))
                .hint(format!("follow it with `muleteer logs -f {name}`, or end it with `muleteer stop {name}`"))
        })?)
    }

    pub(crate) fn lock_path(&self, id: i64) -> PathBuf {
        self.folder.join(format!("locks/run-{id}"))
    }
}

/// Simulated answers must never be served to a real run, nor the other way round.
fn mixed_simulation(earlier: &RunEntry) -> Fault {
    let (was, now) = if earlier.simulated { ("simulated", "real") } else { ("real", "simulated") };
    Fault::new(
        FaultKind::Usage,
        format!("run {} was {was}, so it cannot go on as a {now} run", earlier.name),
    )
    .hint("choose another `--run`, or start it again with `--fresh`")
}

/// Unique across projects, so that it can be used from anywhere. A pruned run's number is not reused.
fn next_name(db: &Connection) -> Result<String, BoxError> {
    let next = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'runs'";
    let mut number: i64 = db.query_one(next, (), |row| row.get(0))?;
    while !select(db, "name = ?1", [format!("r{number}")])?.is_empty() {
        number += 1;
    }
    Ok(format!("r{number}"))
}

pub(crate) fn select(
    db: &Connection,
    condition: &'static str,
    parameters: impl Params,
) -> Result<Vec<RunEntry>, BoxError> {
    select_any(db, &format!("NOT superseded AND {condition}"), parameters)
}

pub(crate) fn select_any(
    db: &Connection,
    condition: &str,
    parameters: impl Params,
) -> Result<Vec<RunEntry>, BoxError> {
    let mut statement = db.prepare(&format!(
        "SELECT id, project, name, program, simulated, started_at, tally, claim FROM runs \
         WHERE {condition} ORDER BY id DESC"
    ))?;
    let entries = statement.query_and_then(parameters, |row| {
        Ok(RunEntry {
            id: row.get(0)?,
            project: row.get::<_, String>(1)?.into(),
            name: row.get(2)?,
            program: row.get(3)?,
            simulated: row.get(4)?,
            started_at: row.get_ref(5)?.as_str()?.parse()?,
            tally: Tally::parse(row.get_ref(6)?.as_str()?)?,
            claim: PassNumber(row.get(7)?),
        })
    })?;
    entries.collect()
}

#[cfg(test)]
mod tests {
    use muleteer_core::Record;

    use super::*;

    #[test]
    fn the_latest_runs_include_an_older_one_that_has_not_ended() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::open(folder.path()).unwrap();
        for name in ["old", "live", "recent", "twice", "twice"] {
            let new = NewRun {
                project: Path::new("/p"),
                name: Some(name),
                program: "w",
                simulated: false,
                fresh: true,
                launch: Value::Null,
            };
            let mut writer = open().claim(&new).unwrap();
            if name != "live" {
                let (status, result) = (RunStatus::Ok, Value::Null);
                let event = Event::PassEnded { status, result, error: None, resume_at: None };
                writer.append(&[Record { at: Timestamp::UNIX_EPOCH, event }]).unwrap();
            }
        }
        let names = Vec::from_iter(open().latest_runs(2).unwrap().into_iter().map(|run| run.name));
        assert_eq!(names, ["twice", "recent", "live"]);
        assert_eq!(open().count_runs().unwrap(), 4);
    }
}
