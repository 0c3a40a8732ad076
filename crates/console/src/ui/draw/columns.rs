//! Sharing a table's width among its columns.

use ratatui::style::Stylize as _;
use ratatui::text::{Line, Span};

use crate::ui::page::{Bar, Cell, Column, Row};
use crate::ui::typeset::{clip, line_width};

const GAP: usize = 2;
/// An optional column is left out before any other is cut to less than this.
const LEGIBLE: usize = 18;
/// No terminal is wider.
const WIDEST: usize = 1000;

/// Widens `widths` to hold `row`.
pub(super) fn measure(row: &Row, widths: &mut [usize]) {
    for (cell, widest) in row.cells.iter().zip(widths).filter(|_| !row.is_heading) {
        *widest = (*widest).max(match cell {
            Cell::Text(line) => line_width(line).min(WIDEST),
            Cell::Bars(_) => WIDEST,
        });
    }
}

/// The width of each column in `room`. One that is empty, or is left out, gets none.
pub(super) fn fit(columns: &[Column], measured: &[usize], room: usize) -> Vec<usize> {
    let wanted = |(column, &width): (&Column, &usize)| match width {
        0 => 0,
        _ => width.max(column.heading.chars().count()),
    };
    let mut widths: Vec<usize> = columns.iter().zip(measured).map(wanted).collect();
    let cap = |widths: &[usize], most: usize| -> Vec<usize> {
        let capped = |(column, &width): (&Column, &usize)| match column.can_shrink {
            true => width.min(most),
            false => width,
        };
        columns.iter().zip(widths).map(capped).collect()
    };
    let fits = |widths: &[usize]| span(widths) <= room + GAP;
    for optional in (0..columns.len()).rev().filter(|&at| columns[at].is_optional) {
        if !fits(&cap(&widths, LEGIBLE)) {
            widths[optional] = 0;
        }
    }
    let most = (5..=room).rev().find(|&most| fits(&cap(&widths, most)));
    cap(&widths, most.unwrap_or(4))
}

pub(super) fn lay_out(row: &Row, columns: &[Column], widths: &[usize]) -> Line<'static> {
    if let (true, [Cell::Text(heading)]) = (row.is_heading, &row.cells[..]) {
        return heading.clone();
    }
    let mut spans = Vec::new();
    let mut padding = 0;
    for ((cell, column), &width) in row.cells.iter().zip(columns).zip(widths) {
        if width == 0 {
            continue;
        }
        let text = match cell {
            Cell::Text(line) => clip(line, width),
            Cell::Bars(bars) => paint(bars, width),
        };
        let slack = width.saturating_sub(line_width(&text));
        let (before, after) = if column.is_number { (slack, 0) } else { (0, slack) };
        spans.push(Span::raw(" ".repeat(padding + before)));
        spans.extend(text);
        padding = after + GAP;
    }
    spans.into()
}

/// Absent if `row` has no bars.
pub(super) fn width_before_bars(row: &Row, widths: &[usize]) -> Option<usize> {
    let bars = row.cells.iter().position(|cell| matches!(cell, Cell::Bars(_)))?;
    Some(span(&widths[..bars]))
}

/// The total width, with a gap after each column.
fn span(widths: &[usize]) -> usize {
    widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum()
}

/// Each bar gets a column of its own, however short it is.
fn paint(bars: &[Bar], width: usize) -> Line<'static> {
    let mut track = vec!["·".dim(); width];
    let column = |share: f64| (share * width as f64).round() as usize;
    let mut free = 0;
    for Bar { from, to, symbol } in bars {
        let from = column(*from).max(free).min(width - 1);
        free = column(*to).clamp(from + 1, width);
        track[from..free].fill(symbol.clone());
    }
    track.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_first_and_optional_columns_go_before_it_is_illegible() {
        let columns = [
            Column::text("A"),
            Column::number("BB"),
            Column::word("C").optional(),
            Column::word("D"),
        ];
        let fit = |room| fit(&columns, &[40, 1, 10, 0], room);
        assert_eq!(fit(80), [40, 2, 10, 0]);
        assert_eq!(fit(36), [20, 2, 10, 0]);
        assert_eq!(fit(30), [26, 2, 0, 0]);
    }
}
