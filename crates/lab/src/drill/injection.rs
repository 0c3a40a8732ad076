//! The faults that a drill injects.

use std::time::Duration;

use muleteer_app::run::Assembly;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// One way for a run to go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DrillFault {
    /// A provider asks for a pause.
    RateLimit,
    /// A provider's quota runs out.
    Quota,
    /// A provider refuses its key from now on.
    BadKey,
    /// A provider is out of capacity.
    Overload,
    /// A reply ends halfway.
    CutStream,
    /// A reply starts well, and turns into an error.
    #[serde(rename = "error_in_200")]
    #[strum(serialize = "error_in_200")]
    ErrorIn200,
    /// A reply never comes.
    Stall,
    /// Agents say that they wrote files, and did not.
    Lie,
    /// Muleteer is killed halfway, and the run is resumed.
    Kill,
}

/// What goes wrong in one run. The default is the clean run, which the others are compared with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Injection {
    pub(super) fault: Option<DrillFault>,
    /// The provider that fails.
    pub(super) provider: Option<String>,
    /// The run has `--wait`, so spent quota must return.
    pub(super) quota_returns: bool,
    /// A shorter `stall_timeout`, in seconds.
    pub(super) stall_timeout: Option<u64>,
    /// A shorter `idle_timeout`.
    pub(super) idle_timeout: Option<Duration>,
}

impl DrillFault {
    /// In the order of the report.
    pub const ALL: [Self; 9] = [
        Self::RateLimit,
        Self::Quota,
        Self::BadKey,
        Self::Overload,
        Self::CutStream,
        Self::ErrorIn200,
        Self::Stall,
        Self::Lie,
        Self::Kill,
    ];

    /// How many tries in a row a passing fault spoils. Tries, unlike seconds, are alike on every machine.
    pub(super) const TRIES: u32 = 2;

    pub(super) fn affects_a_provider(self) -> bool {
        !matches!(self, Self::Lie | Self::Kill)
    }
}

impl Injection {
    /// Has a stall noticed within `limit`.
    ///
    /// Only the timeout that would notice it first is shortened, since that one decides what follows.
    pub(super) fn notice_stall_within(&mut self, limit: Duration, assembly: &Assembly) {
        let (watchdogs, idle) =
            (assembly.limits().watchdogs, assembly.settings.limits.idle_timeout);
        let timeouts = [watchdogs.stall_timeout, watchdogs.step_timeout];
        match timeouts.into_iter().filter(|&seconds| seconds > 0).min() {
            Some(seconds) if Duration::from_secs(seconds) <= idle => {
                self.stall_timeout = Some(seconds.min(limit.as_secs()));
            }
            _ => self.idle_timeout = Some(idle.min(limit)),
        }
    }
}
