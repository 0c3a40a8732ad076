//! Showing and clearing what is known to be unwell.

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind};
use muleteer_routing::health::{Board, Health, RouteFailure, Scope, Throttle};
use serde::Serialize;

use crate::App;

/// Everything that is unwell.
#[derive(Clone, Debug, Serialize)]
pub struct HealthReport {
    /// Cooldowns and blocks.
    pub troubles: Vec<TroubleReport>,
    /// Providers whose concurrency has backed off.
    pub throttles: Vec<Throttle>,
}

/// A cooldown or a block.
#[derive(Clone, Debug, Serialize)]
pub struct TroubleReport {
    /// What it covers.
    pub scope: Scope,
    /// The route's or the provider's name.
    pub name: String,
    /// `cooling`, `blocked`, `refused`, `probe_due` or `probing`.
    pub state: &'static str,
    /// The last failure.
    pub fault: Fault,
    /// When that was.
    pub since: Timestamp,
    /// When a probe is due. A refused key gets one in the next run.
    pub until: Option<Timestamp>,
    /// The first failure, and each failed probe.
    pub failures: u32,
    /// A fingerprint of the address and key that failed, or the name of a runner's sign-in.
    #[serde(skip)]
    pub(crate) account: String,
}

impl App {
    /// What every run on this machine now avoids. Writes nothing.
    pub fn health(&self) -> HealthReport {
        let now = Timestamp::now();
        report(Health::shared(&self.folders.data).board(now), now)
    }

    /// Makes every route healthy, and gives what was cleared.
    pub fn reset_health(&self) -> Result<HealthReport, Fault> {
        let (folder, now) = (&self.folders.data, Timestamp::now());
        if !folder.exists() {
            return Ok(report(&Board::default(), now));
        }
        let (cleared, saved) = Health::shared(folder).update(now, std::mem::take);
        saved.map(|()| report(&cleared, now)).map_err(|error| {
            Fault::new(
                FaultKind::Workspace,
                format!("cannot write in {}: {error}", folder.display()),
            )
            .hint("check its permissions and the free space")
        })
    }
}

fn report(board: &Board, now: Timestamp) -> HealthReport {
    let describe = |trouble: &RouteFailure| TroubleReport {
        scope: trouble.scope,
        name: trouble.name.clone(),
        state: match trouble.scope {
            _ if trouble.is_being_probed(now) => "probing",
            Scope::Key => "refused",
            _ if now >= trouble.until => "probe_due",
            _ if trouble.is_block() => "blocked",
            _ => "cooling",
        },
        fault: trouble.fault.clone(),
        since: trouble.since,
        until: (trouble.scope != Scope::Key).then_some(trouble.until),
        failures: trouble.failures,
        account: trouble.account.clone(),
    };
    HealthReport {
        troubles: board.troubles.iter().map(describe).collect(),
        throttles: board.throttles.clone(),
    }
}
