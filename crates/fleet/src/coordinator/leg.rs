//! Follows one leg: queues it, and passes its reports to the engine until it ends.

use std::fs;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use futures::FutureExt as _;
use muleteer_core::{Attempt, AttemptEvent, Fault, FaultKind, Flow, Host};
use temporalio_client::errors::{
    WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError,
};
use temporalio_client::{
    WorkflowCancelOptions, WorkflowDescribeOptions, WorkflowExecutionStatus,
    WorkflowGetResultOptions, WorkflowIdReusePolicy, WorkflowSignalOptions, WorkflowStartOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::PendingActivityState;
use tokio::time::{sleep, timeout};

use super::liveness::Reach;
use super::stub::Stub;
use super::{Coordinator, CoordinatorConfig};
use crate::Server;
use crate::logbook::Logbook;
use crate::server::root_cause;
use crate::workflow::{Handle, LegWorkflow, Pulse, Receipt, Ticket, VERSION};

/// How often a leg is looked at. One that is metered waits on each look.
const LOOK: Duration = Duration::from_secs(1);
const METERED_LOOK: Duration = Duration::from_millis(200);
/// How long one call to Temporal may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long work in hand may take once the run is stopped, and a worker to send its files home.
const GRACE: Duration = Duration::from_secs(5);
/// How long those files may then take to arrive.
const LAST_FETCH: Duration = Duration::from_secs(30);
/// A workflow is started, and its first task is scheduled, started and completed.
const EVENTS_BEFORE_DELIVERY: usize = 4;

pub(super) struct Leg<'a> {
    fleet: &'a Coordinator,
    host: &'a dyn Host,
    handle: Handle,
    stub: Stub,
    pub(super) logbook: Logbook,
    stage: Stage,
    /// The last that the worker was given.
    receipt: Option<Receipt>,
    /// What the engine last said.
    pub(super) flow: Flow,
    /// The run was stopped, and the worker was told.
    pub(super) was_recalled: bool,
}

enum Stage {
    /// The order is in the depot.
    Written,
    /// An earlier pass may or may not have pushed it.
    Inherited,
    Pushed,
    Queued,
}

/// What one look at a leg found.
enum Sight {
    Working,
    /// No worker has it, and none has answered for this long.
    Deserted(Duration),
    /// With the reason, if Temporal gave up on it.
    Over(Option<Fault>),
}

impl<'a> Leg<'a> {
    /// The leg whose order `logbook` holds. Nothing is sent until it is followed.
    pub(super) fn begin(
        fleet: &'a Coordinator,
        host: &'a dyn Host,
        logbook: Logbook,
    ) -> Result<Self, Fault> {
        let step = &logbook.order.attempt.step;
        let name = format!("{}/{step}-{:012x}", fleet.prefix(), fastrand::u64(..1 << 48));
        let stub = Stub { name, order: logbook.tip.clone(), heard: 0 };
        stub.save(&stub_file(fleet, &logbook.order.attempt))?;
        Ok(Self::new(fleet, host, stub, logbook, Stage::Written))
    }

    /// The leg that an earlier pass left out for this step, if `attempt` continues its conversation.
    pub(super) async fn take_up(
        fleet: &'a Coordinator,
        host: &'a dyn Host,
        attempt: &Attempt,
    ) -> Result<Option<Self>, Fault> {
        let Some(mut stub) = Stub::load(&stub_file(fleet, attempt)) else { return Ok(None) };
        let mut logbook = Logbook::open(&fleet.depot, &stub.order).await?;
        // The depot has no such ref unless a report was fetched.
        let _ = logbook.read_on(&fleet.depot, &stub.name).await;

        // The journal may be ahead of the stub.
        let mut history = logbook.attempt_after(stub.heard).history;
        let mut unheard = logbook.events.iter().skip(stub.heard);
        while history != attempt.history {
            let Some(event) = unheard.next() else {
                fleet.terminate(&stub).await;
                return Ok(None);
            };
            event.update_history(&mut history);
            stub.heard += 1;
        }
        let sent = &logbook.order;
        let terms_hold = sent.attempt.route == attempt.route
            && sent.attempt.policy == attempt.policy
            && sent.is_metered == fleet.charter.is_metered;
        if !terms_hold {
            // What it has done so far comes home, and the next leg goes on under the new terms.
            fleet.terminate(&stub).await;
        }
        Ok(Some(Self::new(fleet, host, stub, logbook, Stage::Inherited)))
    }

    fn new(
        fleet: &'a Coordinator,
        host: &'a dyn Host,
        stub: Stub,
        logbook: Logbook,
        stage: Stage,
    ) -> Self {
        let handle = fleet.client.get_workflow_handle(stub.workflow_id());
        let flow = Flow::Continue;
        Self { fleet, host, handle, stub, logbook, stage, receipt: None, flow, was_recalled: false }
    }

    /// How many of its events the engine has.
    pub(super) fn heard(&self) -> usize {
        self.stub.heard
    }

    /// Follows it until nothing more will come of it. Gives the reason if no worker would do it.
    ///
    /// # Errors
    /// The fleet could not be reached, so it may still be out.
    pub(super) async fn follow(&mut self) -> Result<Option<Fault>, Fault> {
        let CoordinatorConfig { server, patience, is_metered, .. } = &self.fleet.charter;
        let (host, handle) = (self.host, self.handle.clone());
        // Only a hint, which saves waiting for the next look.
        let mut result = pin!(handle.get_result(WorkflowGetResultOptions::default()).fuse());
        let mut reach = Reach::Since(Instant::now());
        loop {
            let Some(mut sight) = unless_cancelled(host, self.look()).await else { break };
            self.pass_on().await?;
            if self.logbook.end.is_some() {
                return Ok(None);
            }
            if let Some(Err(fault)) = unless_cancelled(host, self.acknowledge()).await {
                sight = Err(fault);
            }
            let lasted = reach.note(sight.is_ok());
            let trouble = match sight {
                Ok(Sight::Working) => None,
                Ok(Sight::Over(failure)) => return Ok(failure),
                // Workers cannot be missed for longer than the server has been there.
                Ok(Sight::Deserted(absence)) if absence.min(lasted) >= *patience => {
                    return self.withdraw().await.map(|()| Some(no_worker(server)));
                }
                Ok(Sight::Deserted(_)) => Some(no_worker(server)),
                Err(fault) if fault.kind == FaultKind::Fleet && lasted < *patience => Some(fault),
                Err(fault) => return Err(fault),
            };
            if let Some(fault) = trouble {
                let notice = format!("{fault}; waiting up to {} s", patience.as_secs());
                host.emit(AttemptEvent::Notice(notice)).await;
            }
            tokio::select! {
                biased;
                () = host.cancelled() => break,
                _ = &mut result, if matches!(self.stage, Stage::Queued) => {}
                () = sleep(if *is_metered { METERED_LOOK } else { LOOK }) => {}
            }
        }
        self.recall().await.map(|()| None)
    }

    /// Its files are home, so no resume may take it up.
    pub(super) fn forget(self) {
        let _ = fs::remove_file(stub_file(self.fleet, &self.logbook.order.attempt));
        self.fleet.spent.lock().unwrap_or_else(PoisonError::into_inner).push(self.stub.name);
    }

    async fn look(&mut self) -> Result<Sight, Fault> {
        if !matches!(self.stage, Stage::Queued) {
            return self.queue().await.map(|()| Sight::Working);
        }
        let describe = self.handle.describe(WorkflowDescribeOptions::default());
        let found = match self.call(describe).await? {
            // The server has lost its data, and the reports so far are all on the remote.
            Err(WorkflowInteractionError::NotFound(_)) => {
                self.stage = Stage::Pushed;
                return Ok(Sight::Working);
            }
            found => found.map_err(|error| self.unreachable(&error))?,
        };
        if found.status() != WorkflowExecutionStatus::Running {
            self.fetch().await?;
            return Ok(Sight::Over(self.failure(found.status()).await));
        }
        let activity = found.raw().pending_activities.first();
        let pulse = activity
            .and_then(|activity| activity.heartbeat_details.as_ref()?.payloads.first())
            .and_then(|payload| serde_json::from_slice::<Pulse>(&payload.data).ok());
        // A worker that drains may end a leg, and leave nobody to end its workflow.
        let may_have_ended = activity.is_none() && found.history_length() > EVENTS_BEFORE_DELIVERY;
        if may_have_ended || pulse.is_some_and(|pulse| pulse.tip != self.logbook.tip) {
            self.fetch().await?;
        }
        if activity.is_some_and(|activity| activity.state() == PendingActivityState::Started) {
            self.fleet.vigil.saw_worker();
            return Ok(Sight::Working);
        }
        Ok(self.fleet.vigil.absence(&self.handle).await.map_or(Sight::Working, Sight::Deserted))
    }

    /// Each stage can be done again, if it was cut off.
    async fn queue(&mut self) -> Result<(), Fault> {
        let Coordinator { depot, client, charter, .. } = self.fleet;
        let is_there = match self.stage {
            Stage::Written => false,
            Stage::Inherited => self.fetch().await.is_ok(),
            Stage::Pushed | Stage::Queued => true,
        };
        if !is_there {
            self.stage = Stage::Inherited;
            depot.push(&self.stub.name, "", &self.logbook.tip).await?;
        }
        self.stage = Stage::Pushed;
        let ticket = Ticket {
            version: VERSION.to_owned(),
            remote: depot.remote().url().to_owned(),
            name: self.stub.name.clone(),
            order: self.stub.order.clone(),
        };
        let options = WorkflowStartOptions::new(&charter.server.queue, self.stub.workflow_id())
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        match self.call(client.start_workflow(LegWorkflow::run, ticket, options)).await? {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => self.stage = Stage::Queued,
            Err(error) => return Err(self.unreachable(&error)),
        }
        self.fleet.sweep().await;
        Ok(())
    }

    async fn fetch(&mut self) -> Result<(), Fault> {
        self.fleet.depot.fetch(&self.stub.name).await?;
        self.logbook.read_on(&self.fleet.depot, &self.stub.name).await
    }

    /// Gives the engine the events that it has not had.
    async fn pass_on(&mut self) -> Result<(), Fault> {
        let file = stub_file(self.fleet, &self.logbook.order.attempt);
        while let Some(mut event) = self.logbook.events.get(self.stub.heard).cloned() {
            if let AttemptEvent::Said { usage: Some(usage), .. } | AttemptEvent::Spent(usage) =
                &mut event
                && let Some(price) =
                    (self.fleet.charter.price)(&self.logbook.order.attempt.route.model)
                && usage.tokens.total() > 0
            {
                usage.cost = Some(price.of(usage.tokens));
            }
            let flow = unless_cancelled(self.host, self.host.emit(event)).await;
            self.flow = flow.ok_or_else(cancelled)?;
            self.stub.heard += 1;
            self.stub.save(&file)?;
        }
        Ok(())
    }

    /// Tells a metered worker that waits at a checkpoint whether it may go on.
    async fn acknowledge(&mut self) -> Result<(), Fault> {
        let receipt = Receipt { events: self.stub.heard, may_spend: self.flow == Flow::Continue };
        let is_awaited = self.logbook.order.is_metered && self.logbook.checkpoint.0 > 0;
        let is_news = self.receipt.is_none_or(|last| last.events < self.logbook.checkpoint.0);
        if is_awaited && is_news {
            let options = WorkflowSignalOptions::default();
            match self.call(self.handle.signal(LegWorkflow::acknowledge, receipt, options)).await? {
                Ok(()) => self.receipt = Some(receipt),
                Err(WorkflowInteractionError::NotFound(_)) => {}
                Err(error) => return Err(self.unreachable(&error)),
            }
        }
        Ok(())
    }

    /// Cancels it, and gives its worker a moment to send the files home.
    async fn recall(&mut self) -> Result<(), Fault> {
        self.was_recalled = true;
        let stop = async {
            self.handle.cancel(WorkflowCancelOptions::default()).await.ok()?;
            let found = self.handle.describe(WorkflowDescribeOptions::default()).await.ok()?;
            let is_delivered =
                found.raw().pending_activities.iter().any(|it| it.last_started_time.is_some());
            if is_delivered {
                let _ = self.handle.get_result(WorkflowGetResultOptions::default()).await;
            }
            Some(())
        };
        let _ = timeout(GRACE, stop).await;
        self.withdraw().await
    }

    /// Takes it off the queue, and reads whatever it has reported.
    async fn withdraw(&mut self) -> Result<(), Fault> {
        self.fleet.terminate(&self.stub).await;
        let _ = timeout(LAST_FETCH, self.fetch()).await;
        self.pass_on().await
    }

    /// Why Temporal gave up. A leg that was cancelled or terminated goes on from its checkpoint.
    async fn failure(&self, status: WorkflowExecutionStatus) -> Option<Fault> {
        if status != WorkflowExecutionStatus::Failed {
            return None;
        }
        let result = self.call(self.handle.get_result(WorkflowGetResultOptions::default())).await;
        let why = match result {
            Ok(Err(WorkflowGetResultError::Failed(error))) => {
                let causes = std::iter::successors(Some(error.failure()), |it| it.cause.as_deref());
                causes.last().map(|failure| failure.message.clone())
            }
            _ => None,
        };
        let (step, why) = (&self.logbook.order.attempt.step, why.unwrap_or_default());
        let fault = Fault::new(FaultKind::Fleet, format!("no worker could do step {step}: {why}"));
        Some(fault.hint("see what the workers have printed"))
    }

    async fn call<T>(&self, call: impl Future<Output = T>) -> Result<T, Fault> {
        let silent = |_| self.fleet.charter.server.unreachable("it does not answer");
        timeout(CALL_TIMEOUT, call).await.map_err(silent)
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Fault {
        self.fleet.charter.server.unreachable(&root_cause(error))
    }
}

fn stub_file(fleet: &Coordinator, attempt: &Attempt) -> PathBuf {
    fleet.charter.stubs.join(attempt.key.as_str())
}

fn no_worker(Server { address, queue, .. }: &Server) -> Fault {
    Fault::new(FaultKind::Fleet, format!("no worker serves the queue `{queue}` at {address}"))
        .hint(format!("start one with `muleteer worker --fleet {address} --queue {queue}`"))
}

/// What `work` gives, unless the run is stopped and it does not end soon after.
pub(super) async fn unless_cancelled<T>(
    host: &dyn Host,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = host.cancelled().then(|()| sleep(GRACE)) => None,
    }
}

pub(super) fn cancelled() -> Fault {
    Fault::new(FaultKind::Cancelled, "the run ended before this step did")
}
