//! One delivery of a leg: a fresh workspace, the worker's own executor, and the ending.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muleteer_contract::{Bases, Contract};
use muleteer_core::{Attempt, AttemptEvent, Changes, Fault, FaultKind, Host as _, Outcome, Reply};
use muleteer_os::blocking;
use temporalio_sdk::activities::ActivityContext;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::dir::WorkerDir;
use super::relay::{Relay, State};
use super::translation::Translation;
use super::{Equipment, Needs, Worker, baseline, ceiling};
use crate::depot::{Depot, Head, Id, Remote, Tree};
use crate::logbook::{Ending, Logbook};
use crate::server::identity;
use crate::workflow::{Pulse, REFS, Ticket, VERSION};
use crate::{cannot, declared};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

struct Delivery<'a> {
    worker: &'a Worker,
    context: &'a ActivityContext,
    ticket: &'a Ticket,
    depot: Arc<Depot>,
    logbook: Logbook,
}

/// Sees to it that the leg has an ending. After an error, Temporal delivers it again.
pub(super) async fn serve(
    worker: &Worker,
    premises: &WorkerDir,
    context: &ActivityContext,
    ticket: &Ticket,
) -> Result<(), Fault> {
    if ticket.version != VERSION {
        let message = format!("Muleteer is {VERSION}, and the coordinator's is {}", ticket.version);
        return Err(Fault::new(FaultKind::Fleet, message));
    }
    if !ticket.name.starts_with(REFS) {
        return Err(Fault::new(FaultKind::Fleet, format!("{} is not under {REFS}", ticket.name)));
    }
    let tip = watch::Sender::new(ticket.order.clone());
    let work = async {
        let remote = worker.remote.clone().map_or_else(|| Remote::new(&ticket.remote), Ok)?;
        let depot = premises.depot(&worker.git, remote).await?;
        depot.fetch(&ticket.name).await?;
        let mut logbook = Logbook::open(&depot, &ticket.order).await?;
        logbook.read_on(&depot, &ticket.name).await?;
        tip.send_replace(logbook.tip.clone());
        // An earlier delivery finished, and died before it could tell Temporal.
        if logbook.end.is_some() {
            return Ok(());
        }
        let delivery = Delivery { worker, context, ticket, depot, logbook };
        let workspace = premises.workspace()?;
        let served = delivery.work_in(&workspace, &tip).await;
        delivery.clear_up(workspace).await;
        served
    };
    tokio::select! {
        served = work => served,
        never = beat(context, tip.subscribe()) => match never {},
    }
}

/// Says that this worker lives, and at once when it has pushed.
async fn beat(context: &ActivityContext, mut tip: watch::Receiver<Id>) -> std::convert::Infallible {
    loop {
        let pulse = Pulse { tip: tip.borrow_and_update().clone() };
        // A pulse is plain JSON, and nothing else can fail here.
        let _ = context.record_heartbeat(pulse).await;
        let _ = tokio::time::timeout(HEARTBEAT_INTERVAL, tip.changed()).await;
    }
}

impl Delivery<'_> {
    async fn work_in(&self, workspace: &Path, tip: &watch::Sender<Id>) -> Result<(), Fault> {
        let logbook = &self.logbook;
        self.log("begun");
        let (relay, attempt) = self.prepare(workspace, tip).await?;
        if self.context.info().attempt > 1 || !logbook.events.is_empty() {
            let notice = format!(
                "step {} lost its worker, and goes on from its last finished turn",
                attempt.step
            );
            relay.add(AttemptEvent::Notice(notice));
            if let Some(rewind) = logbook.rewind() {
                relay.add(rewind);
            }
            // The lost worker may live, and must be shut out before anything is paid for twice.
            relay.push(None).await?;
        }

        let (relay, done) = (Arc::new(relay), CancellationToken::new());
        let run = async {
            let _done = done.drop_guard_ref();
            self.run(attempt, &relay).await
        };
        let ((reply, changes), ()) = tokio::join!(run, relay.keep_pushing(&done));
        let (failure, children) = {
            let mut state = relay.state();
            (state.failure.take(), std::mem::take(&mut state.children))
        };
        failure.map_or(Ok(()), Err)?;

        let ending = match relay.translation.outward(&reply)? {
            Err(Fault { kind: FaultKind::Cancelled, .. }) if !children.is_empty() => {
                Ending::Spawned(children)
            }
            Err(Fault { kind: FaultKind::Cancelled | FaultKind::Budget, .. }) => {
                Ending::Interrupted
            }
            reply => Ending::Done(reply.map_err(attributed)),
        };
        let outcome = match &ending {
            Ending::Done(Ok(_)) => "done".to_owned(),
            Ending::Done(Err(fault)) => format!("failed: {fault}"),
            Ending::Spawned(_) => "waits for its children".to_owned(),
            Ending::Interrupted => "interrupted".to_owned(),
        };
        let written = changes.files.iter().map(|change| PathBuf::from(&change.path));
        let written: Vec<PathBuf> = written.filter(|path| path.is_relative()).collect();
        for notice in self.left_behind(workspace, &written).await {
            relay.add(AttemptEvent::Notice(notice));
        }
        relay.end(ending, written, changes.patches).await?;
        self.log(&outcome);
        Ok(())
    }

    /// Lays the last checkpoint out in `workspace`, and gives the attempt as it is there.
    async fn prepare(
        &self,
        workspace: &Path,
        tip: &watch::Sender<Id>,
    ) -> Result<(Relay, Attempt), Fault> {
        let Self { depot, logbook, .. } = self;
        let (covered, files) = &logbook.checkpoint;
        let sent = logbook.attempt_after(*covered);
        let translation = Translation::new(&sent.place.root, workspace);
        let replies = logbook.replies_due();
        let awaited_children = !replies.is_empty();
        let state = State {
            history: sent.history.clone(),
            events: logbook.events.len(),
            files: files.clone(),
            replies,
            ..State::default()
        };
        let mut attempt = translation.attempt(sent)?;

        let mut tree = Tree::new(depot, workspace, self.worker.discretion.clone());
        Head::plant(logbook.order.head.as_ref(), depot, workspace).await?;
        tree.lay_out(files).await?;
        tree.want(declared::paths(&attempt)?);
        let cwd = &attempt.place.cwd;
        fs::create_dir_all(cwd).map_err(cannot("create", cwd))?;
        let bases = Bases::of(&attempt.place, &attempt.conventions);
        if let Some((files, contract)) = attempt.baseline.as_mut().zip(Contract::of(&attempt.spec)?)
        {
            *files = baseline::local(files, &contract, &bases);
        }
        let relay = Relay {
            context: self.context.clone(),
            depot: depot.clone(),
            name: self.ticket.name.clone(),
            tip: tip.clone(),
            translation,
            place: attempt.place.clone(),
            bases,
            is_metered: logbook.order.is_metered,
            awaited_children,
            tree: tree.into(),
            state: state.into(),
            urgent: Notify::new(),
            stop: CancellationToken::new(),
        };
        Ok((relay, attempt))
    }

    async fn run(&self, mut attempt: Attempt, relay: &Arc<Relay>) -> (Reply, Changes) {
        let needs = Needs {
            place: attempt.place.clone(),
            route: attempt.route.clone(),
            skills: self.logbook.order.skills.clone(),
            protected: self.depot.folder().to_owned(),
        };
        let outfitter = self.worker.outfitter.clone();
        let Equipment { executor, ceiling } = match blocking(move || outfitter.equip(needs)).await {
            Ok(equipment) => equipment,
            Err(fault) => return (Err(fault), Changes::default()),
        };
        let lowered = ceiling::lowered(&attempt.policy, &ceiling);
        if let Some(notice) = ceiling::notice(&attempt.policy, &lowered, &ceiling.name) {
            relay.emit(AttemptEvent::Notice(notice)).await;
        }
        attempt.policy = Arc::new(lowered);
        let Outcome { result, changes, .. } = executor.attempt(attempt, relay.clone()).await;
        (result, changes)
    }

    /// What to tell the user of the work that will not come home.
    async fn left_behind(&self, workspace: &Path, written: &[PathBuf]) -> Vec<String> {
        let order = &self.logbook.order;
        let step = &order.attempt.step;
        let secrets = written.iter().filter(|path| self.worker.discretion.withholds(path));
        let mut notices: Vec<String> = secrets
            .map(|path| {
                format!("step {step} wrote {}, which never leaves a worker", path.display())
            })
            .collect();
        if Head::has_moved(order.head.as_ref(), &self.depot, workspace).await {
            notices.push(format!("step {step} made commits, which come back as changes to files"));
        }
        notices
    }

    /// The depot keeps the latest order, so that the next fetch brings only what is new.
    async fn clear_up(&self, workspace: PathBuf) {
        let _ = self.depot.set("refs/latest", Some(&self.ticket.order)).await;
        let _ = self.depot.set(&self.ticket.name, None).await;
        let remove = move || fs::remove_dir_all(&workspace).map_err(cannot("remove", &workspace));
        if let Err(fault) = blocking(remove).await {
            self.log(&fault.message);
        }
    }

    fn log(&self, what: &str) {
        let Attempt { run, step, .. } = &self.logbook.order.attempt;
        (self.worker.log)(&format!("run {run}, step {step}: {what}"));
    }
}

/// Names this worker in a fault that is to be mended here.
fn attributed(fault: Fault) -> Fault {
    match fault.kind {
        FaultKind::Settings | FaultKind::Authentication | FaultKind::Workspace => {
            Fault { message: format!("on worker {}, {fault}", identity()), ..fault }
        }
        _ => fault,
    }
}
