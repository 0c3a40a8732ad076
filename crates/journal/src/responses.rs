//! The user's responses to recommendations, stored as opaque JSON.

use muleteer_core::Fault;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Journal;

impl Journal {
    pub fn respond(&self, response: &impl Serialize) -> Result<(), Fault> {
        self.with_db(|db| {
            let json = serde_json::to_string(response)?;
            db.execute("INSERT INTO responses (response) VALUES (?1)", [json])?;
            Ok(())
        })
    }

    /// Every response, oldest first.
    pub fn responses<T: DeserializeOwned>(&self) -> Result<Vec<T>, Fault> {
        self.with_db(|db| {
            let mut select = db.prepare("SELECT response FROM responses ORDER BY id")?;
            let responses = select
                .query_and_then((), |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?;
            responses.collect()
        })
    }
}
