//! The keys that work on every screen, and the help that lists them.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize as _;

use super::CloseReason;
use super::action::{Action, Binding, ENTER};
use super::console::{Console, TextInput};
use super::field::Field;
use super::page::{Page, Paragraph};
use super::screens::SECTIONS;

const EVERYWHERE: [(&str, &str); 11] = [
    ("↓ ↑  j k", "down, up"),
    ("^d ^u", "half a page down, up; ^f ^b or PgDn PgUp for a whole one"),
    ("g G", "top, end; at its end, a live transcript is followed"),
    ("→ ←  l h", "next tab, previous tab"),
    ("1 to 8", "open a section"),
    (":", "choose from every screen"),
    ("/", "search; in text, n and N go to the next and previous match"),
    ("^r", "read again"),
    ("esc", "end the search, or go back"),
    ("^z", "suspend"),
    ("q  ^c", "quit; runs go on"),
];

pub(super) fn is_interrupt(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

/// A quick Esc and the next key arrive as one key with Alt. Only the editing keys really use Alt.
pub(super) fn follows_escape(key: KeyEvent) -> bool {
    key.modifiers.contains(KeyModifiers::ALT)
        && !matches!(key.code, KeyCode::Backspace | KeyCode::Left | KeyCode::Right)
}

/// Whether `event` means the same whatever the page turns out to hold.
pub(super) fn needs_no_page(event: &Event) -> bool {
    use KeyCode::{BackTab, Char, Esc, Left, Right, Tab};
    event.as_key_event().is_some_and(|key| {
        matches!(
            key.code,
            Esc | Left | Right | Tab | BackTab | Char('1'..='9' | 'h' | 'l' | 'q' | ':')
        )
    })
}

pub(super) fn handle(console: &mut Console, event: Event) {
    match (event, console.text_input.take()) {
        (Event::Key(key), None) => press(console, key),
        (event, Some(text_input)) => type_into(console, text_input, event),
        (_, None) => {}
    }
}

fn press(console: &mut Console, key: KeyEvent) {
    console.notice.clear();
    let was_quitting = std::mem::take(&mut console.is_quitting);
    let screen = console.front();
    let (tabs, is_dialog) = (screen.tabs.len(), screen.is_dialog);
    let tab = screen.tab();
    let page = isize::try_from(tab.height).unwrap_or_default().max(2);
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        match key.code {
            KeyCode::Char('d') => tab.step(page / 2),
            KeyCode::Char('u') => tab.step(-page / 2),
            KeyCode::Char('f') => tab.step(page),
            KeyCode::Char('b') => tab.step(-page),
            KeyCode::Char('r') => tab.invalidate(),
            KeyCode::Char('z') => console.is_suspending = true,
            _ => {}
        }
        return;
    }
    let mut bindings = tab.bindings();
    let letter = if key.code == KeyCode::Enter { Some(ENTER) } else { key.code.as_char() };
    if let Some(at) = bindings.iter().position(|binding| Some(binding.key) == letter) {
        return console.perform(bindings.swap_remove(at).action);
    }
    match key.code {
        KeyCode::Down | KeyCode::Char('j') => tab.step(1),
        KeyCode::Up | KeyCode::Char('k') => tab.step(-1),
        KeyCode::PageDown => tab.step(page),
        KeyCode::PageUp => tab.step(-page),
        KeyCode::Home | KeyCode::Char('g') => tab.step(isize::MIN),
        KeyCode::End | KeyCode::Char('G') => tab.step(isize::MAX),
        KeyCode::Right | KeyCode::Tab | KeyCode::Char('l') => {
            screen.current = (screen.current + 1) % tabs;
        }
        KeyCode::Left | KeyCode::BackTab | KeyCode::Char('h') => {
            screen.current = (screen.current + tabs - 1) % tabs;
        }
        KeyCode::Char('/') => {
            tab.search(String::new());
            console.text_input =
                Some(TextInput { field: Field::new(String::new()), question: None, fault: None });
        }
        KeyCode::Char(letter @ ('n' | 'N')) => find(console, letter == 'n'),
        KeyCode::Esc if !tab.query.is_empty() => tab.search(String::new()),
        KeyCode::Esc | KeyCode::Backspace => console.perform(Action::Back),
        KeyCode::Char('q' | '?') if is_dialog => console.perform(Action::Back),
        KeyCode::Char('q') if was_quitting => console.close_reason = Some(CloseReason::Quit),
        KeyCode::Char('q') => console.is_quitting = true,
        KeyCode::Char('?') => console.perform(help(&bindings)),
        KeyCode::Char(':') => console.perform(every_screen()),
        KeyCode::Char(digit) => {
            let section = digit.to_digit(10).and_then(|number| (number as usize).checked_sub(1));
            if let Some(section) = section.filter(|&section| section < SECTIONS.len()) {
                console.perform(Action::Visit(section, 0));
            }
        }
        _ => {}
    }
}

fn type_into(console: &mut Console, mut text_input: TextInput, event: Event) {
    let is_search = text_input.question.is_none();
    match event {
        Event::Paste(text) => text_input.field.paste(&text),
        Event::Key(key) => match (key.code, &text_input.question) {
            (KeyCode::Esc, Some(_)) => return,
            (KeyCode::Esc, None) => return console.front().tab().search(String::new()),
            (KeyCode::Enter, None) => return find(console, true),
            (KeyCode::Enter, Some(question)) => {
                console.perform((question.then)(text_input.field.text().to_owned()));
            }
            (KeyCode::Down, None) => console.front().tab().step(1),
            (KeyCode::Up, None) => console.front().tab().step(-1),
            _ => text_input.field.press(key),
        },
        _ => {}
    }
    let tab = console.front().tab();
    if is_search && tab.query != text_input.field.text() {
        tab.search(text_input.field.text().to_owned());
    }
    console.text_input = Some(text_input);
}

fn find(console: &mut Console, forwards: bool) {
    let tab = console.front().tab();
    if !tab.find(forwards) {
        console.notice = format!("Nothing matches `{}`.", tab.query);
    }
}

fn help(bindings: &[Binding]) -> Action {
    let line =
        |key: &str, effect: &'static str| Paragraph::with_lead(format!("{key:<10}").cyan(), effect);
    let mut text = Vec::new();
    if !bindings.is_empty() {
        text.push(Paragraph::new("Here".bold()));
        text.extend(bindings.iter().map(|binding| line(&binding.key_name(), binding.label)));
    }
    text.push(Paragraph::new("Everywhere".bold()));
    text.extend(EVERYWHERE.map(|(key, effect)| line(key, effect)));
    Action::show("Keys", Page::prose(text))
}

fn every_screen() -> Action {
    let choices = SECTIONS.iter().enumerate().flat_map(|(number, section)| {
        let screen = (section.screen)();
        let tabs = screen.tabs.into_iter().enumerate();
        tabs.map(move |(tab, (name, _))| (name, screen.title.clone(), Action::Visit(number, tab)))
    });
    Action::choose("Go to", choices)
}
