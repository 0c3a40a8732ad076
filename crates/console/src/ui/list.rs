//! The rows of a table that a search has left, and the one that is selected.

use super::page::{Row, Table};

#[derive(Default)]
pub(super) struct List {
    /// Indices into the table.
    pub(super) shown: Vec<usize>,
    /// An index into `shown`, as is `top`.
    pub(super) selected: usize,
    pub(super) top: usize,
    /// The widest cell seen in each column, so that columns keep still while rows scroll by.
    pub(super) widths: Vec<usize>,
    pub(super) selected_id: Option<String>,
}

impl List {
    /// Applies a new table or query, and keeps the selection on its row if that is still there.
    pub(super) fn update(&mut self, table: &Table, query: &str) {
        let query = query.trim().to_lowercase();
        let matches = |&index: &usize| query.is_empty() || table.row(index).matches(&query);
        self.shown = (0..table.len).filter(matches).collect();
        self.widths.clear();
        let (old, len) = (self.selected.min(self.shown.len()), self.shown.len());
        // Search outwards from the old position, since the row has seldom moved far.
        let mut nearby = (0..=len).flat_map(|far| [old + far, old.wrapping_sub(far + 1)]);
        let found = self.selected_id.as_ref().and_then(|id| {
            nearby.find(|&at| self.shown.get(at).is_some_and(|&index| table.row(index).id == *id))
        });
        self.selected = found.unwrap_or(old);
        self.step(table, 0);
    }

    /// Moves the selection, past any heading.
    pub(super) fn step(&mut self, table: &Table, by: isize) {
        let last = self.shown.len().saturating_sub(1);
        let aim = self.selected.saturating_add_signed(by).min(last);
        let is_choice =
            |&at: &usize| self.shown.get(at).is_some_and(|&index| !table.row(index).is_heading);
        let (above, below) = ((0..=aim).rev().find(is_choice), (aim..=last).find(is_choice));
        self.selected = if by < 0 { above.or(below) } else { below.or(above) }.unwrap_or(0);
        self.selected_id = self.row(table).map(|row| row.id);
    }

    pub(super) fn row(&self, table: &Table) -> Option<Row> {
        self.shown.get(self.selected).map(|&index| table.row(index))
    }

    /// Scrolls the selection into `height` rows, with the row above it, which may be its heading.
    pub(super) fn reveal(&mut self, height: usize) {
        self.top = (self.top.min(self.selected.saturating_sub(1)))
            .max((self.selected + 1).saturating_sub(height))
            .min(self.shown.len().saturating_sub(height));
    }
}
