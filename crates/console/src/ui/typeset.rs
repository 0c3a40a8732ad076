//! Fitting text into columns. All that is drawn passes through here, and comes out escaped.

use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation as _;
use unicode_width::UnicodeWidthStr as _;

use super::page::Paragraph;
use crate::text::escape;

/// No line of a terminal holds more.
const LONGEST_LINE: usize = 4096;

/// The width in columns. Each grapheme is measured alone, since terminals lack ligatures such as
/// Arabic's lam and alef.
pub(super) fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(str::width).sum() }
}

/// The width that [`clip`] needs in order to cut nothing.
pub(super) fn line_width(line: &Line<'_>) -> usize {
    line.iter().map(|span| width(&flatten(&span.content))).sum()
}

/// `line` in at most `room` columns, with an ellipsis where it was cut.
pub(super) fn clip(line: &Line<'_>, room: usize) -> Line<'static> {
    let is_cut = line_width(line) > room;
    let mut left = room.saturating_sub(usize::from(is_cut));
    let mut clipped = Line::default().style(line.style);
    for span in line {
        let text = flatten(&span.content);
        let mut kept = head(&text, left).to_owned();
        left -= width(&kept);
        let is_last = kept.len() < text.len();
        if is_last && room > 0 {
            kept.push('…');
        }
        clipped.push_span(Span::styled(kept, span.style));
        if is_last {
            break;
        }
    }
    clipped
}

/// The lines of `paragraph` in `room` columns. There is at least one.
pub(super) fn wrap(Paragraph { lead, text }: &Paragraph, room: usize) -> Vec<Line<'static>> {
    let mut lead = clip(lead, room * 2 / 3);
    let margin = line_width(&lead);
    let escaped = escape(text.content.trim_end()).replace('\t', "    ");
    let rows = escaped.split('\n').flat_map(|line| break_line(line, room - margin));
    let lay = |row: &str| {
        let mut line = std::mem::replace(&mut lead, " ".repeat(margin).into());
        line.push_span(Span::styled(row.to_owned(), text.style));
        line
    };
    rows.map(lay).collect()
}

pub(super) fn wrap_all(paragraphs: &[Paragraph], room: usize) -> Vec<Line<'static>> {
    paragraphs.iter().flat_map(|paragraph| wrap(paragraph, room)).collect()
}

/// Breaks at spaces, and inside a word only if that is longer than a row.
fn break_line(mut line: &str, room: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    loop {
        // A row takes one grapheme even if that is too wide for it.
        let first = line.graphemes(true).next().map_or(0, str::len);
        let (fitting, rest) = line.split_at(head(line, room).len().max(first));
        if rest.is_empty() {
            rows.push(fitting);
            return rows;
        }
        let space = fitting.rfind(' ').filter(|&at| !fitting[..at].trim().is_empty());
        let end = space.filter(|_| !rest.starts_with(' ')).unwrap_or(fitting.len());
        rows.push(&line[..end]);
        line = line[end..].trim_start_matches(' ');
    }
}

/// As much of the start of `text` as fits.
fn head(text: &str, room: usize) -> &str {
    let mut used = 0;
    let overflow = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme.width();
        used > room
    });
    overflow.map_or(text, |(at, _)| &text[..at])
}

fn flatten(text: &str) -> String {
    escape(&text[..text.floor_char_boundary(LONGEST_LINE)]).replace(['\n', '\t'], " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [&str; 5] = [
        "plain words, and averyveryverylongword",
        "漢字とかなの文 👨‍👩‍👧 e\u{301}",
        "سلام، می‌خواهم שלום",
        "\u{1b}[2J\ttab\r\nline\u{202e}",
        "   indented    and spaced   ",
    ];

    fn rows(lead: &'static str, text: &'static str, room: usize) -> Vec<String> {
        wrap(&Paragraph::with_lead(lead, text), room).iter().map(Line::to_string).collect()
    }

    #[test]
    fn wraps_beside_the_lead() {
        assert_eq!(rows("> ", "one two three\n\n  x", 9), ["> one two", "  three", "  ", "    x"]);
        assert_eq!(rows("", "漢字漢字漢", 5), ["漢字", "漢字", "漢"]);
    }

    #[test]
    fn clips_between_wide_characters() {
        let line = Line::from(vec![Span::raw("a"), Span::raw("漢字\u{7}")]);
        assert_eq!(clip(&line, 5).to_string(), "a漢…");
        assert_eq!(clip(&line, 9).to_string(), "a漢字\\x07");
    }

    #[test]
    fn nothing_overflows_and_wrapping_loses_nothing() {
        let letters = |text: &str| text.split_whitespace().collect::<String>();
        for (text, room) in SAMPLES.into_iter().flat_map(|text| (0..45).map(move |n| (text, n))) {
            assert!(width(&clip(&Span::raw(text).into(), room).to_string()) <= room);
            let rows = rows("", text, room);
            assert!(rows.iter().all(|row| width(row) <= room.max(2)), "{rows:?}");
            assert_eq!(letters(&rows.concat()), letters(&escape(text)));
        }
    }
}
