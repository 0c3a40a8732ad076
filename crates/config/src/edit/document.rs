//! The TOML of one settings file, with its comments.

use std::path::Path;

use muleteer_core::{Fault, FaultKind};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value, value};

use super::layout::{self, prefix};
use crate::{Settings, disk};

/// A settings file that is being edited.
pub struct SettingsDocument {
    pub(super) document: DocumentMut,
}

impl SettingsDocument {
    /// A file that is not there reads as empty.
    pub(super) fn read(path: &Path) -> Result<Self, Fault> {
        Self::parse(&disk::read(path)?.unwrap_or_default())
    }

    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        Ok(Self { document: text.parse().map_err(|_| uneditable())? })
    }

    /// The file's new text. Fails if that text would not load.
    pub(super) fn render(&self) -> Result<String, Fault> {
        let text = self.document.to_string();
        toml_edit::de::from_str::<Settings>(&text).map_err(|_| uneditable())?;
        Ok(text)
    }

    /// Adds `table` as `[section.name]`.
    pub(super) fn insert(
        &mut self,
        section: &str,
        name: &str,
        mut table: Table,
    ) -> Result<(), Fault> {
        let mut above = String::new();
        if !self.document.contains_key(section) {
            // A new section goes last, below any closing comments.
            above += layout::raw(Some(self.document.trailing()));
            self.document.set_trailing("");
            table.set_position(Some(isize::MAX));
            let mut parent = Table::new();
            parent.set_implicit(true);
            self.document.insert(section, parent.into());
        }
        if !above.is_empty() && !above.ends_with('\n') {
            above.push('\n');
        }
        if !above.is_empty() || !self.document.to_string().is_empty() {
            above.push('\n');
        }
        above += prefix(table.decor());
        table.decor_mut().set_prefix(above);
        let item = match self.document.get_key_value_mut(section) {
            // An inline table has no room for comments, so they go above it.
            Some((mut key, Item::Value(_))) => {
                let above = format!("{}{}", prefix(key.leaf_decor()), layout::comments(&table));
                key.leaf_decor_mut().set_prefix(above);
                value(table.into_inline_table())
            }
            _ => table.into(),
        };
        self.table(&[section])?.insert(name, item);
        Ok(())
    }

    pub(super) fn table(&mut self, path: &[&str]) -> Result<&mut dyn TableLike, Fault> {
        let root: &mut dyn TableLike = self.document.as_table_mut();
        let found =
            path.iter().try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut());
        found.ok_or_else(uneditable)
    }
}

/// Keeps the spaces and comments around `old`.
pub(super) fn overwrite(old: &mut Value, mut new: Value) {
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

/// The fault for valid settings in a form of TOML that the editor does not handle.
pub(super) fn uneditable() -> Fault {
    Fault::new(
        FaultKind::Settings,
        "the settings are written in a way that cannot be edited safely",
    )
    .hint("nothing was changed; make this change in an editor")
}
