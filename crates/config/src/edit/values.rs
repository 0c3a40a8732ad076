//! Changes to single settings.

use muleteer_core::{Fault, FaultKind};
use toml_edit::{Item, Table, Value};

use super::SettingsDocument;
use super::document::{overwrite, uneditable};
use super::layout::{self, prefix};
use crate::Settings;

impl SettingsDocument {
    /// Sets the key at `path` to `text`, which is a string unless it is a number, a switch or a list.
    /// Empty text removes the key.
    pub fn set(&mut self, path: &[&str], text: &str) -> Result<(), Fault> {
        let (key, tables) = path.split_last().ok_or_else(uneditable)?;
        let mut item = self.document.as_item_mut();
        for name in tables {
            let mut new = Table::new();
            new.set_implicit(true);
            item =
                item.as_table_like_mut().ok_or_else(uneditable)?.entry(name).or_insert(new.into());
        }
        if text.is_empty() {
            let (comments, position) = remove(item, key).ok_or_else(uneditable)?;
            layout::keep_comments(&mut self.document, &comments, position);
            return Ok(());
        }
        let table = item.as_table_like_mut().ok_or_else(uneditable)?;
        let is_plain = |value: &Value| !value.is_datetime() && !value.is_inline_table();
        let new = text.parse().ok().filter(is_plain).unwrap_or_else(|| text.into());
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => overwrite(old, new),
            None => drop(table.insert(key, new.into())),
        }
        toml_edit::de::from_document::<Settings>(self.document.clone()).map(drop).map_err(|error| {
            let why = format!("`{}` cannot be `{text}`: {}", path.join("."), error.message());
            Fault::new(FaultKind::Settings, why).hint("correct it, or empty it for the default")
        })
    }
}

/// Removes `key`, and any header that is left with nothing below it. Returns the comments that stood
/// above the key, and their position in the file.
fn remove(parent: &mut Item, key: &str) -> Option<(String, Option<isize>)> {
    let mut position = parent.as_table().and_then(Table::position);
    let table = parent.as_table_like_mut()?;
    let mut comments = table.key(key).map_or("", |key| prefix(key.leaf_decor())).to_owned();
    if let Some(Item::Table(inner)) = table.remove(key) {
        comments += prefix(inner.decor());
        position = inner.position();
    }
    if let Item::Table(table) = parent
        && table.is_empty()
        && layout::comments(table).is_empty()
    {
        table.set_implicit(true);
    }
    Some((comments, position))
}
