//! Threads that read and change things, so that the screen never waits for a disk or a provider.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use muleteer_app::view::follow::Fingerprints;
use muleteer_app::{STACK_BYTES, view};
use muleteer_core::{Fault, FaultKind};

use super::UiContext;
use super::action::{Action, WorkerFn};
use super::page::Page;

pub(super) const THREAD_NAME: &str = "ui-worker";

/// Matches an outcome to its job.
pub(super) type JobId = u64;

/// All that can wake the Control Center.
pub(super) enum Input {
    Terminal(crossterm::event::Event),
    /// A signal to end, or the loss of the terminal.
    Hangup,
    Read(JobId, Result<Page, Fault>),
    Worked(JobId, Result<Action, Fault>),
}

pub(super) struct Workers {
    context: Arc<UiContext>,
    inbox: Sender<Input>,
    last: JobId,
}

impl Workers {
    pub(super) fn new(context: UiContext, inbox: Sender<Input>) -> Self {
        Self { context: context.into(), inbox, last: 0 }
    }

    pub(super) fn fingerprints(&self) -> Fingerprints {
        view::follow::fingerprints(&self.context.app)
    }

    /// Starts `job`, whose outcome comes back as the input that `wrap` makes of it.
    pub(super) fn start<T: 'static>(
        &mut self,
        job: WorkerFn<T>,
        wrap: fn(JobId, Result<T, Fault>) -> Input,
    ) -> JobId {
        self.last += 1;
        let (job_id, context, inbox) = (self.last, self.context.clone(), self.inbox.clone());
        // Resuming a run loads its script, which needs a large stack.
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(STACK_BYTES);
        let started = thread.spawn(move || {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| job(&context))).unwrap_or_else(|panic| {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    Err(defect(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()))
                });
            let _ = inbox.send(wrap(job_id, outcome));
        });
        if let Err(error) = started {
            let fault = Fault::new(FaultKind::Workspace, format!("cannot start a thread: {error}"));
            let _ = self.inbox.send(wrap(job_id, Err(fault)));
        }
        job_id
    }
}

fn defect(cause: &str) -> Fault {
    Fault::new(FaultKind::Internal, format!("a defect in Muleteer: {cause}"))
        .hint("please report it")
}
