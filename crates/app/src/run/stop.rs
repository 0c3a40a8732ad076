//! Stopping a run: through its inbox, and by signals only to a process that is proved to hold it.

use std::time::{Duration, Instant};

use muleteer_core::{Fault, FaultKind};
use muleteer_journal::{Journal, PassNumber, RunEntry};
use rustix::process::{Signal, kill_process};

use crate::App;
use crate::view::runs;

const POLL: Duration = Duration::from_millis(20);
/// How long a run gets to end its steps before it is killed.
const GRACE: Duration = Duration::from_secs(15);
/// A run has no provable holder for a moment while it starts, detaches or ends.
const HANDOVER: Duration = Duration::from_secs(2);

/// Stops the run called `name` and waits until it has. Says whether it was running.
pub fn stop(app: &App, name: &str) -> Result<bool, Fault> {
    let (journal, run) = runs::find(app, name)?;
    let was_running = journal.is_held(&run);
    if was_running {
        end_pass(&journal, &run)?;
    }
    Ok(was_running)
}

fn end_pass(journal: &Journal, run: &RunEntry) -> Result<(), Fault> {
    let began = Instant::now();
    let (mut asked, mut signalled) = (None, None);
    while journal.is_held(run) {
        // A journal that is full or locked takes no message, and the run must stop all the same.
        asked = asked.or_else(|| journal.ask_to_stop(run).ok());
        let holder = journal.holder(run);
        let is_resumed = |claim| journal.refresh(run.clone()).is_ok_and(|run| run.claim != claim);
        if asked.is_some_and(is_resumed) {
            break;
        }
        let (waited, reads_inbox) = (began.elapsed(), asked.is_some_and(PassNumber::reads_inbox));
        let signal = match (waited < GRACE, reads_inbox) {
            // A suspended run must wake to read its inbox.
            (true, true) => Signal::CONT,
            (true, false) => Signal::TERM,
            (false, _) => Signal::KILL,
        };
        // Once each: a second SIGTERM tells a run to leave without cleaning up.
        if let Some(pid) = holder
            && signalled.replace((pid, signal)) != Some((pid, signal))
        {
            let _ = kill_process(pid, signal);
            let _ = kill_process(pid, Signal::CONT);
        }
        let has_no_inbox = asked.is_some() && !reads_inbox;
        if signalled.is_none() && waited > if has_no_inbox { HANDOVER } else { GRACE } {
            return Err(out_of_reach(&run.name, asked));
        }
        if waited > 2 * GRACE {
            return Err(Fault::new(
                FaultKind::Workspace,
                format!("run {} does not stop", run.name),
            )
            .hint("its process may belong to another user; end it as that user"));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

fn out_of_reach(name: &str, asked: Option<PassNumber>) -> Fault {
    let state = match asked.map(PassNumber::reads_inbox) {
        Some(true) => "was asked to stop and has not done so yet",
        Some(false) => "was started by an earlier Muleteer, which only a signal stops",
        None => "cannot be asked to stop, because the journal cannot be written",
    };
    let message = format!(
        "run {name} {state}; no signal was sent, since no process here is proved to hold it"
    );
    Fault::new(FaultKind::Workspace, message)
        .hint("it may be in another container; end its process where it runs")
}
