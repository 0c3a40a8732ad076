//! What a screen shows. Text is given as it is: drawing escapes all of it.

use std::sync::Arc;

use muleteer_core::Fault;
use ratatui::style::{Style, Stylize as _};
use ratatui::text::{Line, Span};

use super::action::{Action, Binding};

/// One tab's content, and its keys.
#[derive(Clone)]
pub(super) struct Page {
    pub(super) header: Vec<Paragraph>,
    pub(super) body: Body,
    /// Shown instead of a body with nothing in it.
    pub(super) empty: String,
    pub(super) bindings: Vec<Binding>,
    pub(super) source: Source,
    /// The page changes with the clock, or when a process dies.
    pub(super) live: bool,
    /// The page grows at its end, and opens there while it is live.
    pub(super) is_log: bool,
}

#[derive(Clone)]
pub(super) enum Body {
    Table(Table),
    Prose(Arc<[Paragraph]>),
}

/// What a page is read from, which decides when it is read again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Settings,
    /// The journal and the settings.
    Journal,
    /// Something costly, which is read again only on request.
    Probe,
}

/// Rows are made only when they are needed, since there may be a great many.
#[derive(Clone)]
pub(super) struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) len: usize,
    row: Arc<dyn Fn(usize) -> Row + Send + Sync>,
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) heading: &'static str,
    pub(super) is_number: bool,
    /// On a narrow screen, the column's text may be cut.
    pub(super) can_shrink: bool,
    /// On a narrow screen, the column may be left out.
    pub(super) is_optional: bool,
}

#[derive(Clone, Default)]
pub(super) struct Row {
    /// The selection follows this id when rows come and go.
    pub(super) id: String,
    pub(super) cells: Vec<Cell>,
    /// Shown below the table while the row is selected.
    pub(super) detail: Vec<Paragraph>,
    pub(super) bindings: Vec<Binding>,
    /// A heading names the rows below it, and cannot be selected.
    pub(super) is_heading: bool,
}

#[derive(Clone)]
pub(super) enum Cell {
    Text(Line<'static>),
    /// Bars take all the width that is left.
    Bars(Vec<Bar>),
}

/// A stretch of a cell, whose whole width runs from 0 to 1.
#[derive(Clone)]
pub(super) struct Bar {
    pub(super) from: f64,
    pub(super) to: f64,
    pub(super) symbol: Span<'static>,
}

/// Text that wraps to the right of its lead.
#[derive(Clone, Default)]
pub(super) struct Paragraph {
    pub(super) lead: Line<'static>,
    pub(super) text: Span<'static>,
}

/// A row of cells, each made from anything that can be one.
macro_rules! row {
    ($id:expr; $($cell:expr),* $(,)?) => {
        $crate::ui::page::Row::new($id, vec![$($crate::ui::page::Cell::from($cell)),*])
    };
}
pub(super) use row;

impl Page {
    /// A row for each of `items`.
    pub(super) fn table<T: Send + Sync + 'static>(
        columns: impl Into<Vec<Column>>,
        items: Vec<T>,
        row: impl Fn(&T) -> Row + Send + Sync + 'static,
    ) -> Self {
        let (columns, len) = (columns.into(), items.len());
        Self::of(Body::Table(Table { columns, len, row: Arc::new(move |at| row(&items[at])) }))
    }

    pub(super) fn rows(
        columns: impl Into<Vec<Column>>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self::table(columns, rows.into_iter().collect(), Row::clone)
    }

    pub(super) fn prose(paragraphs: impl IntoIterator<Item = Paragraph>) -> Self {
        Self::of(Body::Prose(paragraphs.into_iter().collect()))
    }

    fn of(body: Body) -> Self {
        Self {
            header: Vec::new(),
            body,
            empty: "There is nothing here.".into(),
            bindings: Vec::new(),
            source: Source::Settings,
            live: false,
            is_log: false,
        }
    }

    pub(super) fn header(mut self, paragraphs: impl IntoIterator<Item = Paragraph>) -> Self {
        self.header.extend(paragraphs);
        self
    }

    pub(super) fn empty(self, text: impl Into<String>) -> Self {
        Self { empty: text.into(), ..self }
    }

    pub(super) fn on(self, key: char, label: &'static str, action: Action) -> Self {
        self.bind([Binding::new(key, label, action)])
    }

    pub(super) fn bind(mut self, bindings: impl IntoIterator<Item = Binding>) -> Self {
        self.bindings.extend(bindings);
        self
    }

    pub(super) fn source(self, source: Source) -> Self {
        Self { source, ..self }
    }

    pub(super) fn live(self, live: bool) -> Self {
        Self { live, ..self }
    }
}

impl Table {
    pub(super) fn row(&self, index: usize) -> Row {
        (self.row)(index)
    }
}

impl Column {
    pub(super) const fn word(heading: &'static str) -> Self {
        Self { heading, is_number: false, can_shrink: false, is_optional: false }
    }

    pub(super) const fn number(heading: &'static str) -> Self {
        Self { is_number: true, ..Self::word(heading) }
    }

    pub(super) const fn text(heading: &'static str) -> Self {
        Self { can_shrink: true, ..Self::word(heading) }
    }

    pub(super) const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

impl Row {
    pub(super) fn new(id: impl ToString, cells: Vec<Cell>) -> Self {
        Self { id: id.to_string(), cells, ..Self::default() }
    }

    pub(super) fn heading(text: impl Into<Line<'static>>) -> Self {
        Self { cells: vec![Cell::Text(text.into())], is_heading: true, ..Self::default() }
    }

    pub(super) fn detail(mut self, paragraphs: impl IntoIterator<Item = Paragraph>) -> Self {
        self.detail.extend(paragraphs);
        self
    }

    pub(super) fn on(self, key: char, label: &'static str, action: Action) -> Self {
        self.bind([Binding::new(key, label, action)])
    }

    pub(super) fn bind(mut self, bindings: impl IntoIterator<Item = Binding>) -> Self {
        self.bindings.extend(bindings);
        self
    }

    /// Whether the row's cells hold each word of `query`, which is in lower case.
    pub(super) fn matches(&self, query: &str) -> bool {
        let cells = self.cells.iter().filter_map(|cell| match cell {
            Cell::Text(line) => Some(line.to_string()),
            Cell::Bars(_) => None,
        });
        let text = cells.collect::<Vec<_>>().join(" ").to_lowercase();
        !self.is_heading && query.split_whitespace().all(|word| text.contains(word))
    }
}

impl Paragraph {
    pub(super) fn new(text: impl Into<Span<'static>>) -> Self {
        Self::with_lead(Line::default(), text)
    }

    pub(super) fn with_lead(
        lead: impl Into<Line<'static>>,
        text: impl Into<Span<'static>>,
    ) -> Self {
        Self { lead: lead.into(), text: text.into() }
    }

    /// A value beside its name.
    pub(super) fn field(name: &str, value: impl Into<Span<'static>>) -> Self {
        Self::with_lead(format!("{name:<11} ").dim(), value)
    }

    /// What happened, and what to do about it.
    pub(super) fn fault(word: &str, style: Style, fault: &Fault) -> Vec<Self> {
        let message =
            Self::with_lead(Span::styled(format!("{word}: "), style), fault.message.clone());
        [message].into_iter().chain(fault.hint.clone().map(Self::hint)).collect()
    }

    pub(super) fn error(fault: &Fault) -> Vec<Self> {
        Self::fault("error", Style::new().red().bold(), fault)
    }

    pub(super) fn hint(text: String) -> Self {
        Self::with_lead("hint: ".cyan(), text)
    }

    pub(super) fn note(text: String) -> Self {
        Self::with_lead("note: ".yellow(), text)
    }
}

impl From<Line<'static>> for Cell {
    fn from(line: Line<'static>) -> Self {
        Self::Text(line)
    }
}

impl From<Span<'static>> for Cell {
    fn from(span: Span<'static>) -> Self {
        Self::Text(span.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Span::raw(text).into()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<Bar>> for Cell {
    fn from(bars: Vec<Bar>) -> Self {
        Self::Bars(bars)
    }
}
