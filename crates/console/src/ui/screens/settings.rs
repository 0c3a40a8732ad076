//! Single settings, as rows that can be changed.

use muleteer_app::{App, admin};
use muleteer_config::Settings;
use muleteer_core::Fault;
use ratatui::style::Stylize as _;
use serde_json::Value;

use super::marks;
use crate::ui::action::{Action, ENTER};
use crate::ui::page::{Column, Page, Paragraph, Row, row};

const COLUMNS: [Column; 3] =
    [Column::word("SETTING"), Column::text("VALUE"), Column::text("MEANING")];

/// Gathers the rows of a page of settings.
pub(super) struct Form<'a> {
    app: &'a App,
    settings: &'a Settings,
    table: Vec<String>,
    rows: Vec<Row>,
}

/// The keys that lead to a setting.
#[derive(Clone)]
struct Path(Vec<String>);

impl<'a> Form<'a> {
    pub(super) fn new(app: &'a App, settings: &'a Settings) -> Self {
        Self { app, settings, table: Vec::new(), rows: Vec::new() }
    }

    /// The settings that follow are in this table.
    pub(super) fn table(self, keys: &[&str]) -> Self {
        Self { table: keys.iter().map(|&key| key.to_owned()).collect(), ..self }
    }

    pub(super) fn heading(mut self, text: &'static str) -> Self {
        self.rows.push(Row::heading(text.bold()));
        self
    }

    /// A setting whose new value is typed.
    pub(super) fn value(self, key: &str, value: Option<impl ToString>, meaning: &str) -> Self {
        let value = value.map(|value| value.to_string());
        let ask = self.path(key).ask("empty for the default", value.as_deref());
        self.row(key, value, meaning, ask)
    }

    pub(super) fn list(self, key: &str, items: Option<&[String]>, meaning: &str) -> Self {
        let written = items.map(|items| Value::from(items).to_string());
        let ask = self.path(key).ask(r#"as ["one", "another"]"#, written.as_deref());
        self.row(key, items.map(|items| items.join("; ")), meaning, ask)
    }

    pub(super) fn switch(self, key: &str, is_on: bool, meaning: &str) -> Self {
        let path = self.path(key);
        let flip = Action::work(move |context| path.change(&context.app, &(!is_on).to_string()));
        self.row(key, Some(is_on.to_string()), meaning, flip)
    }

    pub(super) fn page(self) -> Page {
        Page::rows(COLUMNS, self.rows)
    }

    fn path(&self, key: &str) -> Path {
        Path([&self.table[..], &[key.to_owned()]].concat())
    }

    fn row(mut self, key: &str, value: Option<String>, meaning: &str, edit: Action) -> Self {
        let path = self.path(key);
        let name = path.0.join(".");
        let origin = match self.settings.file_of(&path.keys()) {
            Some(file) => format!("{name} is set in {}", marks::path(self.app, &file)),
            None => format!("{name} has its default"),
        };
        let row = row![name; key, marks::known(value).bold(), meaning];
        self.rows.push(row.detail([Paragraph::new(origin.dim())]).on(ENTER, "change", edit));
        self
    }
}

impl Path {
    fn keys(&self) -> Vec<&str> {
        self.0.iter().map(String::as_str).collect()
    }

    fn ask(self, advice: &str, old: Option<&str>) -> Action {
        let title = format!("{} ({advice})", self.0.join("."));
        Action::ask(title, old.unwrap_or_default(), move |context, text| {
            self.change(&context.app, text)
        })
    }

    fn change(&self, app: &App, text: &str) -> Result<Action, Fault> {
        let file = admin::settings::change(app, &self.keys(), text)?;
        Ok(Action::Done(format!("Saved in {}.", marks::path(app, &file))))
    }
}
