//! Scrolls prose. Only what is visible is wrapped, so a transcript may be of any length.

use ratatui::text::Line;

use super::page::Paragraph;
use super::typeset::wrap;

/// A paragraph, and a row of it.
type Position = (usize, usize);

pub(super) struct Scroll {
    top: Position,
    /// The view stays at the end as the text grows.
    pub(super) is_pinned: bool,
    /// The row that a search last found.
    found: Option<Position>,
    width: usize,
    height: usize,
}

/// Guesses a size, since keys may come before the first frame gives the real one.
impl Default for Scroll {
    fn default() -> Self {
        Self { top: (0, 0), is_pinned: false, found: None, width: 76, height: 20 }
    }
}

impl Scroll {
    /// The visible lines.
    pub(super) fn window(
        &mut self,
        prose: &[Paragraph],
        width: usize,
        height: usize,
    ) -> Vec<Line<'static>> {
        (self.width, self.height) = (width, height);
        let end = self.end(prose);
        self.top = if self.is_pinned { end } else { self.top.min(end) };
        let lines = prose.iter().skip(self.top.0).flat_map(|paragraph| wrap(paragraph, width));
        lines.skip(self.top.1).take(height).collect()
    }

    /// Whether there is more above, and more below.
    pub(super) fn overflow(&self, prose: &[Paragraph]) -> (bool, bool) {
        (self.top > (0, 0), self.top < self.end(prose))
    }

    pub(super) fn step(&mut self, prose: &[Paragraph], by: isize) {
        let end = self.end(prose);
        self.top = match by {
            isize::MIN => (0, 0),
            isize::MAX => end,
            _ if by < 0 => self.above(prose, self.top.min(end), by.unsigned_abs()),
            _ => self.below(prose, by.unsigned_abs()).min(end),
        };
        (self.is_pinned, self.found) = (by > 0 && self.top == end, None);
    }

    /// Goes to the next row that holds `query`, or the previous one, and round the end if need be.
    pub(super) fn find(&mut self, prose: &[Paragraph], query: &str, forwards: bool) -> bool {
        let query = query.to_lowercase();
        let holds = |text: &str| text.to_lowercase().contains(&query);
        let mut hits = Vec::new();
        for (index, paragraph) in prose.iter().enumerate() {
            if holds(&format!("{}{}", paragraph.lead, paragraph.text)) {
                let (lines, before) = (wrap(paragraph, self.width), hits.len());
                let rows = (0..lines.len()).filter(|&row| holds(&lines[row].to_string()));
                hits.extend(rows.map(|row| (index, row)));
                // Wrapping may have split the match across two rows.
                hits.extend((hits.len() == before).then_some((index, 0)));
            }
        }
        let hit = if forwards {
            let is_next = |&&hit: &&Position| self.found.map_or(hit >= self.top, |last| hit > last);
            hits.iter().find(is_next).or(hits.first())
        } else {
            hits.iter().rfind(|&&hit| hit < self.found.unwrap_or(self.top)).or(hits.last())
        };
        let Some(&hit) = hit else { return false };
        (self.top, self.found, self.is_pinned) = (hit, Some(hit), false);
        true
    }

    /// The top of the window that shows the last row at its foot.
    fn end(&self, prose: &[Paragraph]) -> Position {
        self.above(prose, (prose.len(), 0), self.height)
    }

    fn above(&self, prose: &[Paragraph], (mut index, mut row): Position, by: usize) -> Position {
        while row < by && index > 0 {
            index -= 1;
            row += wrap(&prose[index], self.width).len();
        }
        (index, row.saturating_sub(by))
    }

    fn below(&self, prose: &[Paragraph], by: usize) -> Position {
        let (mut index, mut row) = (self.top.0, self.top.1 + by);
        while let Some(rest) = prose
            .get(index)
            .and_then(|paragraph| row.checked_sub(wrap(paragraph, self.width).len()))
        {
            (index, row) = (index + 1, rest);
        }
        (index, row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible(scroll: &mut Scroll, prose: &[Paragraph]) -> String {
        scroll.window(prose, 10, 2).iter().map(Line::to_string).collect()
    }

    #[test]
    fn follows_growing_text_only_from_the_end() {
        let mut prose = vec![Paragraph::new("a\nb\nc"), Paragraph::new("d")];
        let mut scroll = Scroll::default();
        assert_eq!(visible(&mut scroll, &prose), "ab");
        scroll.step(&prose, 9);
        prose.push(Paragraph::new("e"));
        assert_eq!(visible(&mut scroll, &prose), "de");
        scroll.step(&prose, -1);
        prose.push(Paragraph::new("f"));
        assert_eq!(visible(&mut scroll, &prose), "cd");
    }

    #[test]
    fn a_search_goes_round() {
        let prose = [Paragraph::new("a\nX1\nb"), Paragraph::new("x2\nc")];
        let mut scroll = Scroll::default();
        visible(&mut scroll, &prose);
        for (forwards, expected) in [(true, "X1b"), (true, "x2c"), (true, "X1b"), (false, "x2c")] {
            assert!(scroll.find(&prose, "x", forwards));
            assert_eq!(visible(&mut scroll, &prose), expected);
        }
        assert!(!scroll.find(&prose, "y", true));
    }
}
