//! Boxes over the screen, each just large enough for what it holds.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Position, Rect};
use ratatui::style::{Style, Stylize as _};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget as _};
use unicode_segmentation::UnicodeSegmentation as _;

use super::{at_most, body, boxed, hints, put, put_all, take_top};
use crate::text::escape;
use crate::ui::console::{OpenScreen, TextInput};
use crate::ui::field::Field;
use crate::ui::page::{Body, Paragraph};
use crate::ui::typeset::{line_width, width, wrap_all};

const WIDEST: u16 = 74;

pub(super) fn screen(buffer: &mut Buffer, area: Rect, screen: &mut OpenScreen) {
    let rows = |text: &[Paragraph]| wrap_all(text, room(area)).len();
    let tab = screen.tab();
    let height = match (&tab.page, &tab.fault) {
        (Some((page, _)), _) => {
            let header = rows(&page.header) + usize::from(!page.header.is_empty());
            let body = match &page.body {
                Body::Table(table) => table.len,
                Body::Prose(prose) => rows(prose),
            };
            // A header gets half of a box at most.
            (header + if body == 0 { 2 } else { body }).max(2 * rows(&page.header))
        }
        (None, Some(fault)) => rows(&Paragraph::error(fault)),
        (None, None) => 1,
    };
    let inside = open(buffer, area, &screen.title, height);
    // A dialog's keys go on its border, next to its question.
    let own = screen.tab().page.iter().flat_map(|(page, _)| &page.bindings);
    let mut keys = hints(own.map(|binding| (binding.key_name(), binding.label)));
    if !keys.spans.is_empty() {
        keys.spans.insert(0, " ".into());
        keys.push_span(" ");
        let border = Rect::new(inside.x - 1, inside.bottom(), inside.width, 1);
        let width = at_most(line_width(&keys), border.width);
        Clear.render(Rect { width, ..border }, buffer);
        put(buffer, border, &keys);
    }
    body::tab(buffer, inside, screen.tab());
}

/// Gives the place of the cursor.
pub(super) fn question(
    buffer: &mut Buffer,
    area: Rect,
    title: &str,
    text_input: &TextInput,
) -> Position {
    let fault = text_input.fault.as_ref().map(Paragraph::error).unwrap_or_default();
    let fault = wrap_all(&fault, room(area));
    let mut inside = open(buffer, area, title, 1 + fault.len());
    let cursor = field(buffer, take_top(&mut inside, 1), "> ", &text_input.field);
    put_all(buffer, inside, &fault);
    cursor
}

/// Shows as much before the cursor as fits, and gives the cursor's place.
pub(super) fn field(
    buffer: &mut Buffer,
    area: Rect,
    lead: &'static str,
    field: &Field,
) -> Position {
    let (before, after) = field.split_at_cursor();
    let [before, after] =
        [before, after].map(|text| escape(text).replace('\n', "↵").replace('\t', "⇥"));
    let mut used = lead.len();
    let fitting = before.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += width(grapheme);
        used + 1 < usize::from(area.width)
    });
    let before = fitting.last().map_or("", |(start, _)| &before[start..]);
    put(buffer, area, &Line::from(vec![lead.cyan().bold(), Span::raw(before), Span::raw(after)]));
    Position::new(area.x + at_most(lead.len() + width(before), area.width), area.y)
}

fn open(buffer: &mut Buffer, area: Rect, title: &str, rows: usize) -> Rect {
    let height = Constraint::Length(at_most(rows + 2, area.height));
    let place = area.centered(Constraint::Length(outer_width(area)), height);
    buffer.set_style(area, Style::reset().dim());
    // A wide character that began just to the left would cover the border.
    Clear.render(place.outer(Margin::new(1, 0)), buffer);
    boxed(buffer, place, title, Style::new().cyan())
}

fn outer_width(area: Rect) -> u16 {
    WIDEST.min(area.width - 4)
}

fn room(area: Rect) -> usize {
    usize::from(outer_width(area)) - 4
}
