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
use super::workers::{Input, Ticket, Workers};
use super::{Ending, keys};

/// How often files are looked at for changes.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A page that comes sooner than this replaces the old one with no flash of "Loading" between.
const BLINK: Duration = Duration::from_millis(70);
/// Keys wait for the page that they were meant for. After this long, Esc gives them up.
const TYPE_AHEAD: Duration = Duration::from_secs(2);

pub(super) struct Console {
    pub(super) section: usize,
    /// The section's own screen.
    root: Level,
    /// Those opened from it, with dialogs last.
    opened: Vec<Level>,
    pub(super) entry: Option<Entry>,
    /// Shown until the next key.
    pub(super) notice: String,
    /// The jobs that are under way, with their labels.
    pub(super) jobs: BTreeMap<Ticket, Option<String>>,
    pub(super) ending: Option<Ending>,
    pub(super) is_suspending: bool,
    /// The user has quit, and jobs have yet to end.
    pub(super) is_leaving: bool,
    typed: VecDeque<(Event, Instant)>,
    has_changed: bool,
    workers: Workers,
}

/// An open screen.
pub(super) struct Level {
    pub(super) title: String,
    pub(super) tabs: Vec<Tab>,
    pub(super) current: usize,
    pub(super) is_dialog: bool,
}

/// What is being typed, and what for.
pub(super) struct Entry {
    pub(super) field: Field,
    /// Absent for a search.
    pub(super) question: Option<Question>,
    pub(super) fault: Option<Fault>,
}

impl Level {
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
            root: Level::new((SECTIONS[section].screen)()),
            opened: Vec::new(),
            entry: None,
            notice: String::new(),
            jobs: BTreeMap::new(),
            ending: None,
            is_suspending: false,
            is_leaving: false,
            typed: VecDeque::new(),
            has_changed: true,
            workers,
        }
    }

    /// From the section's own screen to the one in front.
    pub(super) fn levels(&mut self) -> impl DoubleEndedIterator<Item = &mut Level> {
        std::iter::once(&mut self.root).chain(&mut self.opened)
    }

    pub(super) fn front(&mut self) -> &mut Level {
        self.opened.last_mut().unwrap_or(&mut self.root)
    }

    pub(super) fn receive(&mut self, input: Input) {
        self.has_changed = true;
        match input {
            Input::Terminal(Event::Key(key)) if keys::is_interrupt(key) => {
                self.ending = Some(Ending::Interrupted);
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
            Input::Hangup => self.ending = Some(Ending::Interrupted),
            Input::Read(ticket, outcome) => {
                let mut tabs = self.levels().flat_map(|level| &mut level.tabs);
                if let Some(tab) = tabs.find(|tab| tab.expects(ticket)) {
                    tab.receive(outcome);
                }
            }
            Input::Worked(ticket, outcome) => self.finish(ticket, outcome),
        }
    }

    /// Obeys the keys that need wait no longer, and reads what is out of date.
    pub(super) fn advance(&mut self) {
        while !self.must_wait()
            && let Some((event, _)) = self.typed.pop_front()
        {
            self.has_changed = true;
            keys::obey(self, event);
        }
        if self.is_leaving && self.jobs.is_empty() {
            self.ending.get_or_insert(Ending::Quit);
        }
        let behind = self.opened.iter_mut().rfind(|level| !level.is_dialog);
        behind.unwrap_or(&mut self.root).tab().renew(&mut self.workers);
        // A dialog is read once, so that its choices keep still.
        if let Some(tab) = self.opened.last_mut().map(Level::tab)
            && tab.awaited_for().is_some()
        {
            tab.renew(&mut self.workers);
        }
    }

    /// Whether to draw now.
    pub(super) fn take_redraw(&mut self) -> bool {
        !self.is_blinking() && std::mem::take(&mut self.has_changed)
    }

    /// How long to wait for an input before advancing anyway.
    pub(super) fn patience(&self) -> Duration {
        if self.has_changed { BLINK / 4 } else { LOOK_EVERY }
    }

    pub(super) fn perform(&mut self, action: Action) {
        match action {
            Action::Open(screen) => {
                if !screen.is_dialog {
                    self.close_dialogs();
                }
                self.opened.push(Level::new(screen));
            }
            Action::Visit(section, tab) => {
                self.opened.clear();
                if std::mem::replace(&mut self.section, section) != section {
                    self.root = Level::new((SECTIONS[section].screen)());
                }
                self.root.current = tab;
            }
            Action::Back => drop(self.opened.pop()),
            Action::Select(id) => self.front().tab().list.selected_id = Some(id),
            Action::Done(notice) => {
                self.notice = notice;
                let screens = self.levels().filter(|level| !level.is_dialog);
                screens.flat_map(|level| &mut level.tabs).for_each(Tab::outdate);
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
                self.entry = Some(Entry { field, question: Some(question), fault: None });
            }
            Action::Each(actions) => actions.into_iter().for_each(|action| self.perform(action)),
        }
    }

    fn finish(&mut self, ticket: Ticket, outcome: Result<Action, Fault>) {
        // No key is obeyed during a job with no label, so an open question is the one that began it.
        let was_quick = self.jobs.remove(&ticket) == Some(None);
        match (outcome, self.entry.take_if(|_| was_quick)) {
            (Ok(next), _) => {
                self.perform(next);
                // What a job has to say in a dialog, such as a conflict, must be seen.
                self.is_leaving &= !self.front().is_dialog;
            }
            (Err(fault), Some(entry)) => self.entry = Some(Entry { fault: Some(fault), ..entry }),
            (Err(fault), None) => {
                self.is_leaving = false;
                let page = Page::prose(Paragraph::error(&fault));
                self.perform(Action::show("That did not work", page));
            }
        }
    }

    fn close_dialogs(&mut self) {
        self.opened.retain(|level| !level.is_dialog);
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

    fn is_blinking(&mut self) -> bool {
        self.front().tab().awaited_for().is_some_and(|waited| waited < BLINK)
    }
}
