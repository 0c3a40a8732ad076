//! Aligned columns.

use console::{Alignment, measure_text_width, pad_str};

use super::paint::Paint;

/// A table. A column with nothing in it loses its heading too.
pub(crate) fn tabulate<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
    paint: Paint,
) -> String {
    let mut rows: Vec<_> = rows.into_iter().collect();
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    let headings = std::array::from_fn(|column| {
        paint.dim(if is_used(column) { headings[column] } else { "" })
    });
    rows.insert(0, headings);
    align(&rows).into_iter().map(|line| line + "\n").collect()
}

/// One line for each row. A column that is empty throughout takes no room.
pub(crate) fn align<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(widths).filter(|&(_, width)| width > 0);
        let cells: Vec<_> =
            cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
