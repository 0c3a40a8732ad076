//! All that Temporal sees of a leg. No prompt, file, answer or key is in any of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_client::{Client, WorkflowHandle};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use crate::worker::Deliveries;

/// How long a worker may be silent before its leg is delivered again.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
/// Temporal would go on for ever, and a step that kills its workers would take them all.
const MAX_DELIVERIES: u32 = 5;
/// Temporal asks for a limit. The step's own is the one that counts.
const LONGEST_DELIVERY: Duration = Duration::from_hours(30 * 24);

/// All that Muleteer writes on a remote is under this.
pub(crate) const REFS: &str = "refs/muleteer/";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) type Handle = WorkflowHandle<Client, SegmentWorkflow>;

/// Where a worker finds a leg.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentLocation {
    /// The coordinator's. A worker of another version might miss a part of the policy.
    pub(crate) version: String,
    pub(crate) remote: String,
    /// The leg's ref.
    pub(crate) name: String,
    /// The commit that holds its order.
    pub(crate) order: String,
}

/// A worker's heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// The last commit that it has pushed.
    pub(crate) tip: String,
}

/// The coordinator's word to a leg that spends from a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// How many of the leg's events are in the journal.
    pub(crate) events: usize,
    pub(crate) may_spend: bool,
}

#[workflow]
#[derive(Clone, Default)]
pub(crate) struct SegmentWorkflow {
    receipt: Receipt,
}

#[workflow_methods]
impl SegmentWorkflow {
    #[run(name = "muleteer-leg")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        location: SegmentLocation,
    ) -> WorkflowResult<()> {
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_DELIVERY)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().maximum_attempts(MAX_DELIVERIES).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .build();
        Ok(ctx.execute_activity(Deliveries::deliver, location, options).await?)
    }

    #[signal]
    pub(crate) fn acknowledge(&mut self, _: &mut SyncWorkflowContext<Self>, receipt: Receipt) {
        self.receipt = receipt;
    }

    #[query]
    pub(crate) fn receipt(&self, _: &WorkflowContextView) -> Receipt {
        self.receipt
    }
}
