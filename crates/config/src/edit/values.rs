//! Changes to single settings.

use muleteer_core::{Fault, FaultKind};
use toml_edit::{Item, Table, TableLike, Value};

use super::Sheet;
use super::sheet::{overwrite, uneditable};
use crate::Settings;

impl Sheet {
    /// Sets the key at `path` to `text`, which is a string unless it is a number, a switch or a list.
    /// Empty text removes the key.
    pub fn set(&mut self, path: &[&str], text: &str) -> Result<(), Fault> {
        let (key, tables) = path.split_last().ok_or_else(uneditable)?;
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for name in tables {
            let mut new = Table::new();
            new.set_implicit(true);
            let inner = table.entry(name).or_insert(new.into());
            table = inner.as_table_like_mut().ok_or_else(uneditable)?;
        }
        let is_plain = |value: &Value| !value.is_datetime() && !value.is_inline_table();
        let new = text.parse().ok().filter(is_plain).unwrap_or_else(|| text.into());
        match table.get_mut(key).and_then(Item::as_value_mut) {
            _ if text.is_empty() => drop(table.remove(key)),
            Some(old) => overwrite(old, new),
            None => drop(table.insert(key, new.into())),
        }
        toml_edit::de::from_document::<Settings>(self.document.clone()).map(drop).map_err(|error| {
            let why = format!("`{}` cannot be `{text}`: {}", path.join("."), error.message());
            Fault::new(FaultKind::Settings, why).hint("correct it, or empty it for the default")
        })
    }
}
