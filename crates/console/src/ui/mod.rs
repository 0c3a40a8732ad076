//! The Control Center.
//!
//! A screen is a function from the app's operations to a [`page::Page`]: plain data that says what
//! to show and what each key does. All else is here once, for every screen: reading off the
//! drawing thread, noticing changes, selection, search, help, dialogs and escaping.

mod action;
mod console;
mod draw;
mod field;
mod keys;
mod list;
mod page;
mod screens;
mod scroll;
mod tab;
mod terminal;
mod typeset;
mod workers;

use std::io;
use std::sync::mpsc;

use muleteer_app::App;
use muleteer_app::run::Pass;
use muleteer_core::{Fault, FaultKind};

use self::console::Console;
use self::terminal::Terminal;
use self::workers::Workers;

/// Hands a pass to a process that outlives this one.
pub type Detach = dyn Fn(&Pass) -> Result<(), Fault> + Send + Sync;

/// What screens work with.
pub struct UiContext {
    pub app: App,
    /// Runs the app's asynchronous operations.
    pub runtime: tokio::runtime::Handle,
    pub detach: Box<Detach>,
}

/// Why the Control Center closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    Quit,
    /// A signal came, or the terminal went away.
    Interrupted,
}

/// The names that `muleteer ui SECTION` takes.
pub fn sections() -> impl Iterator<Item = &'static str> {
    screens::SECTIONS.iter().map(|section| section.name)
}

/// Takes over the terminal, and shows `section` until the user leaves.
pub fn run(context: UiContext, section: &str, colour: bool) -> Result<CloseReason, Fault> {
    let section = sections().position(|name| name == section).unwrap_or_default();
    serve(context, section, colour).map_err(|error| {
        Fault::new(FaultKind::Workspace, format!("cannot use the terminal: {error}"))
    })
}

fn serve(context: UiContext, section: usize, colour: bool) -> io::Result<CloseReason> {
    let (sender, inbox) = mpsc::channel();
    let mut console = Console::new(Workers::new(context, sender.clone()), section);
    console.advance();
    let mut terminal = Terminal::open(sender)?;
    loop {
        console.advance();
        if let Some(close_reason) = console.close_reason {
            return Ok(close_reason);
        }
        if terminal.is_gone() {
            return Ok(CloseReason::Interrupted);
        }
        if std::mem::take(&mut console.is_suspending) {
            terminal.suspend()?;
        }
        if console.take_redraw()
            && let Err(error) = terminal.draw(|frame| draw::screen(frame, &mut console, colour))
        {
            return if terminal.is_gone() { Ok(CloseReason::Interrupted) } else { Err(error) };
        }
        let first = inbox.recv_timeout(console.poll_timeout()).ok();
        for input in first.into_iter().chain(inbox.try_iter()) {
            console.receive(input);
        }
    }
}
