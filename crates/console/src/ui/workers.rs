//! Threads that read and change things, so that the screen never waits for a disk or a provider.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use muleteer_app::view::follow::Fingerprints;
use muleteer_app::{STACK_BYTES, view};
use muleteer_core::{Fault, FaultKind};

use super::Context;
use super::action::{Action, Job};
use super::page::Page;

pub(super) const THREAD_NAME: &str = "ui-worker";

/// Pairs a job with its outcome.
pub(super) type Ticket = u64;

/// All that can wake the Control Center.
pub(super) enum Input {
    Terminal(crossterm::event::Event),
    /// A signal to end, or the loss of the terminal.
    Hangup,
    Read(Ticket, Result<Page, Fault>),
    Worked(Ticket, Result<Action, Fault>),
}

pub(super) struct Workers {
    context: Arc<Context>,
    inbox: Sender<Input>,
    last: Ticket,
}

impl Workers {
    pub(super) fn new(context: Context, inbox: Sender<Input>) -> Self {
        Self { context: context.into(), inbox, last: 0 }
    }

    pub(super) fn pulse(&self) -> Fingerprints {
        view::follow::fingerprints(&self.context.app)
    }

    /// Starts `job`, whose outcome comes back as the input that `wrap` makes of it.
    pub(super) fn start<T: 'static>(
        &mut self,
        job: Job<T>,
        wrap: fn(Ticket, Result<T, Fault>) -> Input,
    ) -> Ticket {
        self.last += 1;
        let (ticket, context, inbox) = (self.last, self.context.clone(), self.inbox.clone());
        // A resume loads the run's script.
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(STACK_BYTES);
        let started = thread.spawn(move || {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| job(&context))).unwrap_or_else(|panic| {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    Err(defect(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()))
                });
            let _ = inbox.send(wrap(ticket, outcome));
        });
        if let Err(error) = started {
            let fault = Fault::new(FaultKind::Workspace, format!("cannot start a thread: {error}"));
            let _ = self.inbox.send(wrap(ticket, Err(fault)));
        }
        ticket
    }
}

fn defect(cause: &str) -> Fault {
    Fault::new(FaultKind::Internal, format!("a defect in Muleteer: {cause}"))
        .hint("please report it")
}
