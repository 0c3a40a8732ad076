//! Keeps this version from acting on a run that a newer one has written to.

use muleteer_core::{Event, Fault, Record, stored};
use muleteer_journal::{Cursor, Journal, RunEntry};
use muleteer_mission::Fact;

/// Gives `visit` the events of `run`, and says whether all of them were of known kinds.
pub(crate) fn read_whole(
    journal: &Journal,
    run: &RunEntry,
    mut visit: impl FnMut(Record),
) -> Result<bool, Fault> {
    let mut has_unknown_fact = false;
    let cursor = journal.read(run, Cursor::default(), |record| {
        if let Event::Mission(fact) = &record.event {
            has_unknown_fact |= matches!(stored::from_value::<Fact>(fact), Ok(None));
        }
        visit(record);
    })?;
    Ok(!cursor.has_skipped() && !has_unknown_fact)
}

/// Asks for an upgrade unless every event of `run` is of a known kind.
pub(crate) fn refuse(journal: &Journal, run: &RunEntry) -> Result<(), Fault> {
    read_whole(journal, run, drop)?.then_some(()).ok_or_else(|| stored::needs_upgrade(&run.name))
}
