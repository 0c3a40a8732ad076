//! The terminal: taking it over, listening to it, and giving it back however the program ends.

use std::io::{self, BufWriter, IsTerminal as _, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::Sender;
use std::thread;

use crossterm::cursor::Show;
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use crossterm::execute;
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use super::workers::{self, Input};

/// Restores the terminal when it is dropped.
pub(super) struct Terminal(
    // Ratatui's destructor panics if the terminal has gone, and does nothing that ours does not.
    ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
);

impl Terminal {
    /// Keys, resizes and signals go to `inbox`.
    pub(super) fn open(inbox: Sender<Input>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let hangups = inbox.clone();
        thread::Builder::new()
            .spawn(move || signals.forever().try_for_each(|_| hangups.send(Input::Hangup).ok()))?;

        let (report, drawing_thread) = (std::panic::take_hook(), thread::current().id());
        std::panic::set_hook(Box::new(move |panic| {
            if thread::current().id() == drawing_thread {
                leave();
            }
            // A worker's panic is shown as a fault.
            if thread::current().name() != Some(workers::THREAD_NAME) {
                report(panic);
            }
        }));

        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let terminal = Self(ManuallyDrop::new(ratatui::Terminal::new(backend)?));
        enter()?;
        thread::Builder::new().spawn(move || {
            while event::read().is_ok_and(|event| inbox.send(Input::Terminal(event)).is_ok()) {}
            let _ = inbox.send(Input::Hangup);
        })?;
        Ok(terminal)
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// Under `nohup` no signal reports a lost terminal, and reading keys would spin for ever.
    pub(super) fn is_gone(&self) -> bool {
        !io::stdin().is_terminal()
    }

    /// Returns to the shell, until that brings the program back.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        leave();
        signal_hook::low_level::raise(SIGTSTP)?;
        enter()?;
        // This also forgets the last frame, which is no longer on the screen.
        let size = self.0.size()?;
        self.0.resize(Rect::from(size))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !thread::panicking() {
            leave();
        }
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    // Otherwise each letter of a stray paste would be taken for a command.
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn leave() {
    let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
    let _ = disable_raw_mode();
}
