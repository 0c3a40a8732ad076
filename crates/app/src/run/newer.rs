//! Keeps this version from acting on a run that a newer one has written to.

use muleteer_core::{Event, Fault, Record, stored};
use muleteer_journal::{Cursor, Journal, RunEntry};
use muleteer_mission::Fact;

/// Gives `visit` the events of `run`, and says whether all of them were of known kinds.
pub(crate) fn read_whole(
    journal: &Journal,
    run: &RunEntry,
    visit: impl FnMut(Record),
) -> Result<bool, Fault> {
    Ok(read_known(journal, run, Cursor::default(), visit)?.is_some())
}

/// Asks for an upgrade unless every event of `run` is of a known kind.
pub(crate) fn refuse(journal: &Journal, run: &RunEntry) -> Result<(), Fault> {
    read(journal, run, Cursor::default(), drop).map(drop)
}

/// Gives `visit` the events after `cursor`, and asks for an upgrade if one is of an unknown kind.
pub(super) fn read(
    journal: &Journal,
    run: &RunEntry,
    cursor: Cursor,
    visit: impl FnMut(Record),
) -> Result<Cursor, Fault> {
    read_known(journal, run, cursor, visit)?.ok_or_else(|| stored::needs_upgrade(&run.name))
}

fn read_known(
    journal: &Journal,
    run: &RunEntry,
    cursor: Cursor,
    mut visit: impl FnMut(Record),
) -> Result<Option<Cursor>, Fault> {
    let mut has_unknown_fact = false;
    let cursor = journal.read(run, cursor, |record| {
        if let Event::Mission(fact) = &record.event {
            has_unknown_fact |= matches!(stored::from_value::<Fact>(fact), Ok(None));
        }
        visit(record);
    })?;
    Ok((!cursor.has_skipped() && !has_unknown_fact).then_some(cursor))
}
