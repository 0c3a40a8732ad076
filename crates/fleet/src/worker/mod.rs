//! A process that serves legs.

mod baseline;
mod delivery;
mod dir;
mod host;
mod policy;
mod translation;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muleteer_contract::Executor;
use muleteer_core::{Fault, FaultKind, Place, Policy, Route};
use muleteer_workspace::{Git, SecretFilter};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{ApplicationFailure, Runtime, WorkerOptions};
use tokio_util::sync::CancellationToken;

use self::dir::WorkerDir;
use crate::server::{identity, root_cause};
use crate::workflow::{REFS, SegmentLocation, SegmentWorkflow, VERSION};
use crate::{Remote, Server};

/// Heartbeats carry news of reports one way, and of cancellation the other.
const HEARTBEAT_THROTTLE: Duration = Duration::from_millis(100);
/// Workflow tasks take milliseconds, so these are never the limit.
const WORKFLOW_SLOTS: usize = 32;
/// How long a worker that has drained waits for Temporal to let go of it.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// How a worker is set up.
pub struct Worker {
    /// Where it finds legs.
    pub server: Server,
    /// Its own way to the git remote. Without one, it takes each coordinator's.
    pub remote: Option<Remote>,
    /// Legs at once.
    pub slots: usize,
    /// Where the workers of this machine keep their workspaces.
    pub folder: PathBuf,
    /// Git with its sign-in to the remote.
    pub git: Git,
    /// What must stay on this machine.
    pub filter: SecretFilter,
    /// Its settings, keys and sandbox.
    pub executors: Arc<dyn ExecutorFactory>,
    /// Hears each line of its log.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Makes a worker's own executor for each leg.
pub trait ExecutorFactory: Send + Sync {
    /// May block, since it runs key commands.
    fn executor(&self, request: ExecutorRequest) -> Result<WorkerExecutor, Fault>;
}

/// What a leg needs of its executor.
pub struct ExecutorRequest {
    /// Its workspace.
    pub place: Place,
    /// Who does it.
    pub route: Route,
    /// The skills that its program has every step load.
    pub skills: Vec<String>,
    /// A folder that the agent must not write.
    pub protected: PathBuf,
}

/// What a leg is done with.
pub struct WorkerExecutor {
    /// Good for one attempt.
    pub executor: Box<dyn Executor>,
    /// The most that this worker allows.
    pub max_policy: Policy,
}

/// The activity.
pub(crate) struct Deliveries {
    worker: Worker,
    dir: WorkerDir,
}

#[activities]
impl Deliveries {
    #[activity(name = "muleteer-deliver")]
    pub(crate) async fn deliver(
        self: Arc<Self>,
        context: ActivityContext,
        location: SegmentLocation,
    ) -> Result<(), ActivityError> {
        let segment = location.name.trim_start_matches(REFS);
        match delivery::serve(&self.worker, &self.dir, &context, &location).await {
            Ok(()) if context.is_cancelled() => Err(ActivityError::cancelled()),
            Ok(()) => Ok(()),
            Err(_) if context.is_cancelled() => {
                (self.worker.log)(&format!(
                    "{segment}: dropped, since it is no longer this worker's"
                ));
                Err(ActivityError::cancelled())
            }
            Err(fault) => {
                (self.worker.log)(&format!("{segment}: {fault}"));
                let message = format!("on worker {}, {fault}", identity());
                Err(ActivityError::application(ApplicationFailure::new(message)))
            }
        }
    }
}

impl Worker {
    /// Serves legs until `drain` is cancelled, and then finishes those that it has.
    pub async fn serve(self, drain: &CancellationToken) -> Result<(), Fault> {
        let client = tokio::select! {
            client = self.server.connect() => client?,
            () = drain.cancelled() => return Ok(()),
        };
        let Server { address, queue, .. } = self.server.clone();
        let failed = |error: &(dyn std::error::Error + 'static)| {
            let message = format!("cannot serve `{queue}` at {address}: {}", root_cause(error));
            Fault::new(FaultKind::Fleet, message)
                .hint("check the server, and this worker's rights there")
        };
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .build();
        let slots = muleteer_core::text::counted(self.slots, "slot");
        let log = self.log.clone();
        let options = || {
            WorkerOptions::new(&queue)
                // The default is a hash of this whole program.
                .deployment_options(WorkerDeploymentOptions::from_build_id(VERSION.to_owned()))
                .tuner(tuner.clone())
                .max_heartbeat_throttle_interval(HEARTBEAT_THROTTLE)
                // A cached workflow waits for its worker, even a dead one. These replay at once.
                .max_cached_workflows(0)
        };
        let deliveries =
            Deliveries { dir: WorkerDir::open(self.folder.clone()).await?, worker: self };
        let activities = options().register_activities(deliveries).build();
        let workflows =
            options().register_workflow::<SegmentWorkflow>().map_err(|it| failed(&it))?;

        // Two, so that the legs in hand still get their receipts while no new one is taken.
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(|it| failed(&it))?;
        let start = |options| temporalio_sdk::Worker::new(&runtime, client.clone(), options);
        let mut activities = start(activities).map_err(|it| failed(&it))?;
        let mut workflows = start(workflows.build()).map_err(|it| failed(&it))?;
        let (stop_activities, stop_workflows) =
            (activities.shutdown_handle(), workflows.shutdown_handle());
        log(&format!("worker {} serves `{queue}` at {address}, with {slots}", identity()));

        let draining = async {
            drain.cancelled().await;
            stop_activities();
            log("draining: it takes no new step, and a second signal ends it at once");
            std::future::pending().await
        };
        let mut workflows = std::pin::pin!(workflows.run());
        let served = tokio::select! {
            served = activities.run() => served,
            broken = &mut workflows => return broken.map_err(|it| failed(&it)),
            never = draining => never,
        };
        stop_workflows();
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, workflows).await;
        served.map_err(|it| failed(&it))
    }
}
