//! The Control Center, driven through tmux.

mod groups;
mod missions;
mod routing;
mod runs;
mod stats;
mod system;
mod terminal;
pub(crate) mod tmux;

use crate::bed::Bed;

const SETTINGS_FILE: &str = "../home/.config/muleteer/config.toml";

/// Sets the journal's clock so that each of the model's turns took four seconds, and all else none.
fn steady_clock(bed: &Bed) {
    let journal =
        rusqlite::Connection::open(bed.path("../home/.local/share/muleteer/journal.sqlite"));
    let turns = r#"SELECT count(*) FROM events AS earlier
        WHERE earlier.id <= events.id AND earlier.event LIKE '%"assistant":%'"#;
    let update = format!(
        "UPDATE events SET at = 1767258000000 + 4000 * ({turns}); UPDATE attempts SET millis = 4000"
    );
    journal.unwrap().execute_batch(&update).unwrap();
}
