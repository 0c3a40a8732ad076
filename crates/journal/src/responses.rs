//! What was made of recommendations. The journal only keeps it.

use muleteer_core::Fault;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Journal;

impl Journal {
    /// Adds a response.
    pub fn respond(&self, response: &impl Serialize) -> Result<(), Fault> {
        self.guard(|db| {
            let json = serde_json::to_string(response)?;
            db.execute("INSERT INTO responses (response) VALUES (?1)", [json])?;
            Ok(())
        })
    }

    /// Every response, oldest first.
    pub fn responses<T: DeserializeOwned>(&self) -> Result<Vec<T>, Fault> {
        self.guard(|db| {
            let mut select = db.prepare("SELECT response FROM responses ORDER BY id")?;
            let responses = select
                .query_and_then((), |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?;
            responses.collect()
        })
    }
}
