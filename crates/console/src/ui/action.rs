//! What keys do, and the screens that they lead to.

use std::sync::Arc;

use muleteer_core::Fault;
use ratatui::style::Stylize as _;

use super::UiContext;
use super::page::{Column, Page, Paragraph, Row};

/// Enter, as a binding names it.
pub(super) const ENTER: char = '\n';

/// A function that a worker thread runs.
pub(super) type WorkerFn<T> = Arc<dyn Fn(&UiContext) -> Result<T, Fault> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Binding {
    pub(super) key: char,
    pub(super) label: &'static str,
    pub(super) action: Action,
}

#[derive(Clone)]
pub(super) enum Action {
    Open(Screen),
    /// Goes to a section, and to a tab of it.
    Visit(usize, usize),
    Back,
    /// Selects the row with this id in the next page that is read.
    Select(String),
    /// Says what was done, and reads the screen again.
    Done(String),
    /// Closes every dialog and does a job, which says what comes next.
    ///
    /// Keys wait for a job with no label, since they are meant for the screen that it leads to.
    Work {
        label: Option<String>,
        job: WorkerFn<Action>,
    },
    /// Looks something up, which says what comes next. Dialogs stay, so that Esc can return to them.
    Read(WorkerFn<Action>),
    Ask(Question),
    Each(Vec<Action>),
}

/// A request for a line of text. It stays open if the job fails, so that the text can be corrected.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) title: String,
    pub(super) text: String,
    pub(super) then: Arc<dyn Fn(String) -> Action + Send + Sync>,
}

#[derive(Clone)]
pub(super) struct Screen {
    pub(super) title: String,
    /// Never empty.
    pub(super) tabs: Vec<(&'static str, WorkerFn<Page>)>,
    /// A dialog is drawn over the screen that opened it.
    pub(super) is_dialog: bool,
}

impl Binding {
    pub(super) fn new(key: char, label: &'static str, action: Action) -> Self {
        Self { key, label, action }
    }

    pub(super) fn key_name(&self) -> String {
        match self.key {
            ENTER => "enter".into(),
            ' ' => "space".into(),
            key => key.into(),
        }
    }
}

impl Action {
    /// A quick job. Keys wait for it.
    pub(super) fn work(
        job: impl Fn(&UiContext) -> Result<Self, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self::Work { label: None, job: Arc::new(job) }
    }

    /// A job that may take long. The user carries on meanwhile, and sees `label`.
    pub(super) fn background(
        label: impl Into<String>,
        job: impl Fn(&UiContext) -> Result<Self, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self::Work { label: Some(label.into()), job: Arc::new(job) }
    }

    /// Asks for a line of text, which starts as `text`, and gives it to `job`.
    pub(super) fn ask(
        title: impl Into<String>,
        text: impl Into<String>,
        job: impl Fn(&UiContext, &str) -> Result<Self, Fault> + Send + Sync + 'static,
    ) -> Self {
        let job = Arc::new(job);
        let then = move |answer: String| {
            let job = job.clone();
            Self::work(move |context| job(context, answer.trim()))
        };
        Self::Ask(Question { title: title.into(), text: text.into(), then: Arc::new(then) })
    }

    /// Asks `question`, and performs this action on yes.
    pub(super) fn confirmed(self, question: impl Into<String>, effect: impl Into<String>) -> Self {
        Self::show(question, self.offered_on(Page::prose([Paragraph::new(effect.into())])))
    }

    /// Adds keys to `page` that accept or decline this action. Enter does neither, since it is
    /// pressed by habit.
    pub(super) fn offered_on(self, page: Page) -> Page {
        page.on('y', "yes", self).on('n', "no", Self::Back)
    }

    /// Opens a dialog.
    pub(super) fn show(title: impl Into<String>, page: Page) -> Self {
        Self::Open(Screen::dialog(title, move |_| Ok(page.clone())))
    }

    /// Offers some actions, each with a name and a remark.
    pub(super) fn choose<N: Into<String>, R: Into<String>>(
        title: impl Into<String>,
        choices: impl IntoIterator<Item = (N, R, Self)>,
    ) -> Self {
        Self::show(title, choice(choices))
    }

    /// Performs this action, and then shows any `notices` in a dialog.
    pub(super) fn with_notices(
        self,
        title: &str,
        notices: impl IntoIterator<Item = String>,
    ) -> Self {
        let notes: Vec<_> = notices.into_iter().map(Paragraph::note).collect();
        if notes.is_empty() { self } else { self.then(Self::show(title, Page::prose(notes))) }
    }

    pub(super) fn then(self, next: Self) -> Self {
        Self::Each(vec![self, next])
    }
}

/// A list of actions, each with a name and a remark.
pub(super) fn choice<N: Into<String>, R: Into<String>>(
    choices: impl IntoIterator<Item = (N, R, Action)>,
) -> Page {
    let rows = choices.into_iter().map(|(name, remark, action)| {
        let (name, remark): (String, String) = (name.into(), remark.into());
        let remark = remark.dim();
        Row::new(&name, vec![name.as_str().into(), remark.into()]).on(ENTER, "choose", action)
    });
    Page::rows([Column::text(""), Column::text("")], rows)
}

impl Screen {
    /// A screen whose first tab is called `name`.
    pub(super) fn new(
        title: impl Into<String>,
        name: &'static str,
        read: impl Fn(&UiContext) -> Result<Page, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self { title: title.into(), tabs: Vec::new(), is_dialog: false }.tab(name, read)
    }

    pub(super) fn dialog(
        title: impl Into<String>,
        read: impl Fn(&UiContext) -> Result<Page, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self { is_dialog: true, ..Self::new(title, "", read) }
    }

    pub(super) fn tab(
        mut self,
        name: &'static str,
        read: impl Fn(&UiContext) -> Result<Page, Fault> + Send + Sync + 'static,
    ) -> Self {
        self.tabs.push((name, Arc::new(read)));
        self
    }
}
