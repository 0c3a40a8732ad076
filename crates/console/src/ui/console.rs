//! The state of the Control Center: which screens are open, and what is under way.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyModifiers};
use muleteer_core::Fault;

use super::action::{Action, Question, Screen};
use super::field::Field;
use super::page::{Page, Paragraph};
use super::screens::SECTIONS;
use super::tab::Tab;
use super::workers::{Input, JobId, Workers};
use super::{CloseReason, keys};

/// How often files are checked for changes.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A page that comes sooner than this replaces the old one with no flash of "Loading" between.
const LOADING_DELAY: Duration = Duration::from_millis(70);
/// Keys wait for the page that they were meant for. After this long, Esc discards them.
const TYPE_AHEAD: Duration = Duration::from_secs(2);

pub(super) struct Console {
    pub(super) section: usize,
    /// The section's own screen.
    root: OpenScreen,
    /// The screens opened from `root`, with dialogs last.
    opened: Vec<OpenScreen>,
    pub(super) text_input: Option<TextInput>,
    /// Shown until the next key.
    pub(super) notice: String,
    /// The jobs that are under way, with their labels.
    pub(super) jobs: BTreeMap<JobId, Option<String>>,
    pub(super) close_reason: Option<CloseReason>,
    pub(super) is_suspending: bool,
    /// The user has quit, and jobs have yet to end.
    pub(super) is_quitting: bool,
    typed: VecDeque<(Event, Instant)>,
    has_changed: bool,
    workers: Workers,
}

pub(super) struct OpenScreen {
    pub(super) title: String,
    pub(super) tabs: Vec<Tab>,
    pub(super) current: usize,
    pub(super) is_dialog: bool,
}

/// What is being typed, and what for.
pub(super) struct TextInput {
    pub(super) field: Field,
    /// Absent for a search.
    pub(super) question: Option<Question>,
    pub(super) fault: Option<Fault>,
}

impl OpenScreen {
    fn new(Screen { title, tabs, is_dialog }: Screen) -> Self {
        Self { title, tabs: tabs.into_iter().map(Tab::new).collect(), current: 0, is_dialog }
    }

    pub(super) fn tab(&mut self) -> &mut Tab {
        &mut self.tabs[self.current]
    }
}

impl Console {
    pub(super) fn new(workers: Workers, section: usize) -> Self {
        Self {
            section,
            root: OpenScreen::new((SECTIONS[section].screen)()),
            opened: Vec::new(),
            text_input: None,
            notice: String::new(),
            jobs: BTreeMap::new(),
            close_reason: None,
            is_suspending: false,
            is_quitting: false,
            typed: VecDeque::new(),
            has_changed: true,
            workers,
        }
    }

    /// The open screens, from the section's own to the one in front.
    pub(super) fn screens(&mut self) -> impl DoubleEndedIterator<Item = &mut OpenScreen> {
        std::iter::once(&mut self.root).chain(&mut self.opened)
    }

    pub(super) fn front(&mut self) -> &mut OpenScreen {
        self.opened.last_mut().unwrap_or(&mut self.root)
    }

    pub(super) fn receive(&mut self, input: Input) {
        self.has_changed = true;
        match input {
            Input::Terminal(Event::Key(key)) if keys::is_interrupt(key) => {
                self.close_reason = Some(CloseReason::Interrupted);
            }
            Input::Terminal(Event::Key(mut key)) if keys::follows_escape(key) => {
                key.modifiers.remove(KeyModifiers::ALT);
                self.queue(Event::Key(KeyCode::Esc.into()));
                self.queue(Event::Key(key));
            }
            Input::Terminal(event @ (Event::Key(_) | Event::Paste(_))) => {
                self.queue(event);
            }
            Input::Terminal(_) => {}
            Input::Hangup => self.close_reason = Some(CloseReason::Interrupted),
            Input::Read(job_id, outcome) => {
                let mut tabs = self.screens().flat_map(|screen| &mut screen.tabs);
                if let Some(tab) = tabs.find(|tab| tab.expects(job_id)) {
                    tab.receive(outcome);
                }
            }
            Input::Worked(job_id, outcome) => self.finish(job_id, outcome),
        }
    }

    /// Handles the queued keys that need not wait, and reads the pages that are out of date.
    pub(super) fn advance(&mut self) {
        while !self.must_wait()
            && let Some((event, _)) = self.typed.pop_front()
        {
            self.has_changed = true;
            keys::handle(self, event);
        }
        if self.is_quitting && self.jobs.is_empty() {
            self.close_reason.get_or_insert(CloseReason::Quit);
        }
        let behind = self.opened.iter_mut().rfind(|screen| !screen.is_dialog);
        behind.unwrap_or(&mut self.root).tab().refresh(&mut self.workers);
        // A dialog is read once, so that its choices do not move.
        if let Some(tab) = self.opened.last_mut().map(OpenScreen::tab)
            && tab.awaited_for().is_some()
        {
            tab.refresh(&mut self.workers);
        }
    }

    /// Whether to draw now.
    pub(super) fn take_redraw(&mut self) -> bool {
        !self.is_about_to_load() && std::mem::take(&mut self.has_changed)
    }

    /// How long to wait for an input before advancing anyway.
    pub(super) fn poll_timeout(&self) -> Duration {
        if self.has_changed { LOADING_DELAY / 4 } else { POLL_INTERVAL }
    }

    pub(super) fn perform(&mut self, action: Action) {
        match action {
            Action::Open(screen) => {
                if !screen.is_dialog {
                    self.close_dialogs();
                }
                self.opened.push(OpenScreen::new(screen));
            }
            Action::Visit(section, tab) => {
                self.opened.clear();
                if std::mem::replace(&mut self.section, section) != section {
                    self.root = OpenScreen::new((SECTIONS[section].screen)());
                }
                self.root.current = tab;
            }
            Action::Back => drop(self.opened.pop()),
            Action::Select(id) => self.front().tab().list.selected_id = Some(id),
            Action::Done(notice) => {
                self.notice = notice;
                let screens = self.screens().filter(|screen| !screen.is_dialog);
                screens.flat_map(|screen| &mut screen.tabs).for_each(Tab::invalidate);
            }
            Action::Work { label, job } => {
                self.close_dialogs();
                self.jobs.insert(self.workers.start(job, Input::Worked), label);
            }
            Action::Read(job) => {
                drop(self.jobs.insert(self.workers.start(job, Input::Worked), None))
            }
            Action::Ask(question) => {
                self.close_dialogs();
                let field = Field::new(question.text.clone());
                self.text_input = Some(TextInput { field, question: Some(question), fault: None });
            }
            Action::Each(actions) => actions.into_iter().for_each(|action| self.perform(action)),
        }
    }

    fn finish(&mut self, job_id: JobId, outcome: Result<Action, Fault>) {
        // No key is handled during a job with no label, so an open question is the one that started
        // it.
        let was_quick = self.jobs.remove(&job_id) == Some(None);
        match (outcome, self.text_input.take_if(|_| was_quick)) {
            (Ok(next), _) => {
                self.perform(next);
                // A dialog from a job, such as a conflict, must be seen before quitting.
                self.is_quitting &= !self.front().is_dialog;
            }
            (Err(fault), Some(text_input)) => {
                self.text_input = Some(TextInput { fault: Some(fault), ..text_input })
            }
            (Err(fault), None) => {
                self.is_quitting = false;
                let page = Page::prose(Paragraph::error(&fault));
                self.perform(Action::show("That did not work", page));
            }
        }
    }

    fn close_dialogs(&mut self) {
        self.opened.retain(|screen| !screen.is_dialog);
    }

    fn queue(&mut self, event: Event) {
        let is_stuck = self.typed.front().is_some_and(|(_, at)| at.elapsed() > TYPE_AHEAD);
        if is_stuck && event == Event::Key(KeyCode::Esc.into()) {
            self.typed.clear();
        }
        self.typed.push_back((event, Instant::now()));
    }

    fn must_wait(&mut self) -> bool {
        let can_pass = self.typed.front().is_some_and(|(event, _)| keys::needs_no_page(event));
        self.jobs.values().any(Option::is_none)
            || (self.front().tab().awaited_for().is_some() && !can_pass)
    }

    fn is_about_to_load(&mut self) -> bool {
        self.front().tab().awaited_for().is_some_and(|waited| waited < LOADING_DELAY)
    }
}
