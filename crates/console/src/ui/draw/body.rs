//! The inside of a box: a tab that is loading, has failed, is stale, is empty, or has a page to show.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style, Stylize as _};
use ratatui::text::{Line, Span};

use super::{at_most, columns, put, put_all, rule, take_bottom, take_top};
use crate::figures;
use crate::ui::list::List;
use crate::ui::page::{Body, Paragraph, Row, Table};
use crate::ui::tab::Tab;
use crate::ui::typeset::{clip, line_width, width, wrap_all};

/// Columns are first measured on this many rows.
const SAMPLE: usize = 100;

pub(super) fn tab(buffer: &mut Buffer, mut area: Rect, tab: &mut Tab) {
    let (room, whole) = (usize::from(area.width), area);
    let mut status = Vec::from_iter((!tab.query.is_empty()).then(|| format!("/{}", tab.query)));
    let Some((page, read_at)) = &tab.page else {
        let text = tab.fault.as_ref().map(Paragraph::error);
        let text = text.unwrap_or_else(|| vec![Paragraph::new("Loading…".dim())]);
        return put_all(buffer, area, &wrap_all(&text, room));
    };
    let mut header = Vec::new();
    if let Some(fault) = &tab.fault {
        let word = format!("stale since {}", figures::local(*read_at, "%H:%M:%S"));
        header = Paragraph::fault(&word, Style::new().yellow().bold(), fault);
    }
    header.extend(page.header.iter().cloned());
    let header = wrap_all(&header, room);
    if !header.is_empty() {
        let rows = header.len().min(usize::from(area.height) / 2);
        put_all(buffer, take_top(&mut area, rows), &header);
        take_top(&mut area, 1);
    }

    let mut say = |text: String| {
        put_all(buffer, area, &wrap_all(&[Paragraph::new(text.dim())], room));
    };
    match &page.body {
        Body::Table(Table { len: 0, .. }) => say(page.empty.clone()),
        Body::Prose(prose) if prose.is_empty() => say(page.empty.clone()),
        Body::Table(_) if tab.list.shown.is_empty() => {
            say(format!("Nothing matches `{}`. Esc ends the search.", tab.query));
        }
        Body::Table(rows) => {
            tab.height = table(buffer, area, rows, &mut tab.list);
            let List { selected, top, shown, .. } = &tab.list;
            // Headings would spoil a count.
            status.extend(match more(*top > 0, top + tab.height < shown.len()) {
                Some(_) if !rows.row(0).is_heading => {
                    Some(format!("{} of {}", selected + 1, shown.len()))
                }
                remark => remark,
            });
        }
        Body::Prose(prose) => {
            tab.height = area.height.into();
            let lines = tab.scroll.window(prose, room, tab.height);
            put_all(buffer, area, &lines);
            for (row, line) in area.rows().zip(&lines) {
                highlight(buffer, row, line, &tab.query);
            }
            let (above, below) = tab.scroll.overflow(prose);
            let is_following = page.live && page.is_log && tab.scroll.is_pinned;
            status.extend(if is_following { Some("following".into()) } else { more(above, below) });
        }
    }
    status.extend(tab.awaited_for().map(|_| "loading…".to_owned()));
    if !status.is_empty() {
        let status = clip(&Span::raw(format!(" {} ", status.join(" · "))).into(), room);
        let width = at_most(line_width(&status), whole.width);
        put(buffer, Rect::new(whole.right() - width, whole.bottom(), width, 1), &status);
    }
}

fn more(above: bool, below: bool) -> Option<String> {
    let arrows = format!("{}{}", if above { "↑" } else { "" }, if below { "↓" } else { "" });
    (above || below).then(|| format!("more {arrows}"))
}

/// Gives the number of rows that there was room for.
fn table(buffer: &mut Buffer, mut area: Rect, table: &Table, list: &mut List) -> usize {
    let room = usize::from(area.width);
    let has_headings = table.columns.iter().any(|column| !column.heading.is_empty());
    let headings = take_top(&mut area, has_headings.into());
    let detail = wrap_all(&list.row(table).unwrap_or_default().detail, room);
    if !detail.is_empty() && area.height > 4 {
        let spare = usize::from(area.height).saturating_sub(list.shown.len() + 1);
        let rows = detail.len().min(spare.max(usize::from(area.height) / 3));
        put_all(buffer, take_bottom(&mut area, rows), &detail);
        rule(buffer, take_bottom(&mut area, 1));
    }

    list.reveal(area.height.into());
    let make = |from: usize, count: usize| -> Vec<Row> {
        list.shown.iter().skip(from).take(count).map(|&index| table.row(index)).collect()
    };
    let sample = make(0, if list.widths.is_empty() { SAMPLE } else { 0 });
    let rows = make(list.top, area.height.into());
    list.widths.resize(table.columns.len(), 0);
    sample.iter().chain(&rows).for_each(|row| columns::measure(row, &mut list.widths));
    let widths = columns::fit(&table.columns, &list.widths, room.saturating_sub(1));

    // The selection's mark hangs into the box's padding.
    let text = |row: Rect| Rect { x: row.x + 1, width: row.width - 1, ..row };
    let names = table.columns.iter().map(|column| column.heading.dim().into()).collect();
    put(buffer, text(headings), &columns::lay_out(&Row::new("", names), &table.columns, &widths));
    for ((line, row), at) in area.rows().zip(&rows).zip(list.top..) {
        let place = if row.is_heading { line } else { text(line) };
        put(buffer, place, &columns::lay_out(row, &table.columns, &widths));
        if at == list.selected {
            let bar = Rect { x: line.x - 1, width: line.width + 2, ..line };
            put(buffer, bar, &"›".cyan().bold().into());
            // Bars stay unhighlighted: in reverse video they would seem to cover the gaps.
            let lit = columns::width_before_bars(row, &widths).map_or(usize::MAX, |text| text + 1);
            let style = Style::reset().cyan().add_modifier(Modifier::REVERSED);
            buffer.set_style(Rect { width: at_most(lit, bar.width), ..bar }, style);
        }
    }
    area.height.into()
}

fn highlight(buffer: &mut Buffer, row: Rect, line: &Line<'_>, query: &str) {
    if query.is_empty() {
        return;
    }
    let (text, query) = (line.to_string().to_lowercase(), query.to_lowercase());
    for (at, found) in text.match_indices(&query) {
        let x = row.x + at_most(width(&text[..at]), row.width);
        let hit = Rect { x, width: at_most(width(found), row.right() - x), ..row };
        buffer.set_style(hit, Style::new().yellow().reversed());
    }
}
