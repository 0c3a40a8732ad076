//! The rules of health, as plain data. The clock is passed in.

use std::time::Duration;

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind};
use serde::{Deserialize, Serialize};

use crate::Candidate;

/// How long a failed route is avoided if the provider does not say. It doubles with each failed probe.
const COOLDOWN: Duration = Duration::from_secs(30);
/// The longest cooldown, and the block for a quota with no reset time. A longer Retry-After is a block too.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// How long even a step with no other route leaves a failed one alone.
const BREATHER: Duration = Duration::from_millis(500);
/// After this, a probe that has not answered no longer keeps others back.
const PROBE_LEASE: Duration = Duration::from_secs(30);
/// RouteFailure that nobody has come back to for this long says nothing about today.
const MEMORY: Duration = Duration::from_secs(3600);

/// Everything that is unwell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthBoard {
    /// Cooldowns and blocks.
    #[serde(rename = "troubles")]
    pub failures: Vec<RouteFailure>,
    /// Providers whose concurrency has backed off.
    pub throttles: Vec<Throttle>,
}

/// How much a fault takes out of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// One runner and model.
    Route,
    /// Every model of a provider.
    Provider,
    /// Every provider that presents this key at this address.
    Key,
}

/// A cooldown or a block. It lasts until a probe succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteFailure {
    /// What it covers.
    pub scope: Scope,
    /// The route's or the provider's name.
    pub name: String,
    /// The fingerprint of the address and key that failed. New ones start healthy.
    pub account: String,
    /// The last failure.
    pub fault: Fault,
    /// When that was.
    pub since: Timestamp,
    /// When a probe is due.
    pub until: Timestamp,
    /// When a step with no other route may probe.
    pub not_before: Timestamp,
    /// The first failure, and each failed probe.
    pub failures: u32,
    probe: Option<Probe>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Probe {
    pid: u32,
    until: Timestamp,
}

/// A lowered limit on a provider's simultaneous attempts, in each run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throttle {
    /// The provider's name.
    pub provider: String,
    /// The limit now.
    pub limit: usize,
    /// How many attempts were running when it was first limited. Reaching this lifts the throttle.
    pub ceiling: usize,
    /// When it lapses if nothing else happens.
    pub until: Timestamp,
}

/// Which older blocks a run puts to the test instead of taking on trust.
#[derive(Clone, Copy, Debug)]
pub struct ProbePolicy {
    /// When the pass began. A key refused before then gets a probe.
    pub since: Timestamp,
    /// The user resumed the run, so spent quota gets a probe too.
    pub resumed: bool,
}

/// Whether a route may be used now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability<'a> {
    /// Yes.
    Healthy,
    /// By one attempt, as a probe.
    ProbeDue(&'a RouteFailure),
    /// Not until another attempt's probe has answered.
    Probing(&'a RouteFailure),
    /// Only by a step that has no other route, as a probe, and not before [`RouteFailure::not_before`].
    Cooling(&'a RouteFailure),
    /// Not until its quota returns.
    Spent(&'a RouteFailure),
    /// Not in this run: its key was refused.
    Refused(&'a RouteFailure),
}

impl RouteFailure {
    /// Whether it is too long to wait out within a step.
    pub fn is_block(&self) -> bool {
        self.scope != Scope::Route
            || self.fault.retry_after().is_some_and(|wait| wait > LONGEST_WAIT)
    }

    /// Whether a probe is on its way.
    pub fn is_being_probed(&self, now: Timestamp) -> bool {
        self.probe.is_some_and(|probe| now < probe.until)
    }

    fn covers(&self, candidate: &Candidate) -> bool {
        self.account == candidate.account
            && (self.scope == Scope::Key || self.name == name(self.scope, candidate))
    }
}

impl HealthBoard {
    /// Whether `candidate` may be used now.
    pub fn availability(
        &self,
        candidate: &Candidate,
        now: Timestamp,
        urgency: ProbePolicy,
    ) -> Availability<'_> {
        let troubles = self.failures.iter().filter(|trouble| trouble.covers(candidate));
        let standings = troubles.map(|trouble| {
            let is_old = trouble.since < urgency.since;
            match trouble.scope {
                Scope::Key if !is_old => Availability::Refused(trouble),
                _ if trouble.is_being_probed(now) => Availability::Probing(trouble),
                Scope::Key => Availability::ProbeDue(trouble),
                _ if now >= trouble.until || (trouble.is_block() && is_old && urgency.resumed) => {
                    Availability::ProbeDue(trouble)
                }
                _ if trouble.is_block() => Availability::Spent(trouble),
                _ => Availability::Cooling(trouble),
            }
        });
        standings.max_by_key(|standing| standing.severity()).unwrap_or(Availability::Healthy)
    }

    /// How many attempts one run may have at `candidate`'s provider.
    pub fn capacity(&self, candidate: &Candidate) -> usize {
        let throttle = self.throttle(candidate.provider()).map(|throttle| throttle.limit);
        throttle.into_iter().chain(candidate.concurrency).min().unwrap_or(usize::MAX).max(1)
    }

    /// The throttle on `provider`, if it has one.
    pub fn throttle(&self, provider: &str) -> Option<&Throttle> {
        self.throttles.iter().find(|throttle| throttle.provider == provider)
    }

    /// Records that process `pid` is probing `candidate`.
    pub fn start_probe(&mut self, candidate: &Candidate, pid: u32, now: Timestamp) {
        self.covering(candidate).for_each(|trouble| {
            trouble.probe = Some(Probe { pid, until: later(now, PROBE_LEASE) })
        });
    }

    /// Records that a probe of `candidate` is over, whatever it found.
    pub fn end_probe(&mut self, candidate: &Candidate) {
        self.covering(candidate).for_each(|trouble| trouble.probe = None);
    }

    /// Records that a probe of `candidate` was answered.
    pub fn recover(&mut self, candidate: &Candidate) {
        self.failures.retain(|trouble| !trouble.covers(candidate));
    }

    /// Records a failure of `candidate`. A poor answer or a bad request says nothing about health.
    pub fn fail(&mut self, candidate: &Candidate, fault: &Fault, was_probe: bool, now: Timestamp) {
        let Some(scope) = scope_of(fault.kind) else { return };
        let place = self
            .failures
            .iter()
            .position(|trouble| trouble.scope == scope && trouble.covers(candidate));
        let earlier = place.map(|place| self.failures.remove(place));
        // Requests that were already in flight fail together, and count as one.
        let failures =
            earlier.as_ref().map_or(1, |earlier| earlier.failures.saturating_add(was_probe.into()));
        let (rest, cooldown) = match (fault.retry_after(), scope) {
            (Some(wait), Scope::Route) => (wait, wait),
            (Some(wait), _) => (wait.max(BREATHER), wait.max(BREATHER)),
            (None, Scope::Route) => {
                (BREATHER, (COOLDOWN * 2_u32.pow(failures.clamp(1, 8) - 1)).min(LONGEST_WAIT))
            }
            (None, _) => (LONGEST_WAIT, LONGEST_WAIT),
        };
        let in_flight = earlier.filter(|_| !was_probe);
        let at_least =
            |wait, earlier: Option<Timestamp>| later(now, wait).max(earlier.unwrap_or(now));
        self.failures.push(RouteFailure {
            scope,
            name: name(scope, candidate),
            account: candidate.account.clone(),
            fault: fault.clone(),
            since: now,
            until: at_least(cooldown, in_flight.as_ref().map(|earlier| earlier.until)),
            not_before: at_least(rest, in_flight.as_ref().map(|earlier| earlier.not_before)),
            failures,
            probe: in_flight.and_then(|earlier| earlier.probe),
        });
    }

    /// Backs off from `provider`, which limited one attempt while `others` are still running there.
    pub fn slow_down(&mut self, provider: &str, others: usize, now: Timestamp) {
        let (limit, ceiling) = match self.throttle(provider) {
            Some(throttle) => (throttle.limit.min(others), throttle.ceiling),
            None => (others.div_ceil(2), others + 1),
        };
        self.throttles.retain(|throttle| throttle.provider != provider);
        let until = later(now, LONGEST_WAIT);
        self.throttles.push(Throttle {
            provider: provider.to_owned(),
            limit: limit.max(1),
            ceiling,
            until,
        });
    }

    /// Lets `provider` have one more attempt at once.
    pub fn speed_up(&mut self, provider: &str) {
        self.throttles.retain_mut(|throttle| {
            throttle.limit += usize::from(throttle.provider == provider);
            throttle.provider != provider || throttle.limit < throttle.ceiling
        });
    }

    /// Drops what has lapsed, and the probes of processes that are gone.
    pub(super) fn tidy(&mut self, now: Timestamp, is_alive: impl Fn(u32) -> bool) {
        self.throttles.retain(|throttle| now < throttle.until);
        self.failures.retain_mut(|trouble| {
            trouble.probe = trouble.probe.filter(|probe| is_alive(probe.pid));
            now < later(trouble.until, MEMORY)
        });
    }

    fn covering(&mut self, candidate: &Candidate) -> impl Iterator<Item = &mut RouteFailure> {
        self.failures.iter_mut().filter(move |trouble| trouble.covers(candidate))
    }
}

impl Availability<'_> {
    /// Why the route is not simply used, or nothing if it is healthy.
    pub fn reason(self) -> Option<String> {
        let clock = |at: Timestamp| at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let (state, trouble) = match self {
            Self::Healthy => return None,
            Self::ProbeDue(trouble) => ("due for a probe".to_owned(), trouble),
            Self::Probing(trouble) => ("being probed".to_owned(), trouble),
            Self::Cooling(trouble) => {
                (format!("cooling down until {}", clock(trouble.until)), trouble)
            }
            Self::Spent(trouble) => (format!("blocked until {}", clock(trouble.until)), trouble),
            Self::Refused(trouble) => ("its key was refused".to_owned(), trouble),
        };
        Some(format!("{state}: {}", trouble.fault))
    }

    fn severity(self) -> u8 {
        match self {
            Self::Healthy => 0,
            Self::ProbeDue(_) => 1,
            Self::Cooling(_) => 2,
            Self::Probing(_) => 3,
            Self::Spent(_) => 4,
            Self::Refused(_) => 5,
        }
    }
}

fn scope_of(kind: FaultKind) -> Option<Scope> {
    use FaultKind::*;
    match kind {
        RateLimit | Overloaded | Server | Timeout | Network | CutStream | EmptyReply
        | UnknownModel => Some(Scope::Route),
        Quota => Some(Scope::Provider),
        Authentication => Some(Scope::Key),
        Refused | ContextOverflow | Contract | Watchdog | MissingInput | Violation | Budget
        | Cancelled | Usage | Settings | Script | Workspace | Fleet | Journal | Internal => None,
    }
}

fn name(scope: Scope, candidate: &Candidate) -> String {
    match scope {
        Scope::Route => format!("{}:{}", candidate.route.runner, candidate.route.model),
        Scope::Provider | Scope::Key => candidate.provider().to_owned(),
    }
}

/// `wait` comes from a server, so it can be anything.
fn later(now: Timestamp, wait: Duration) -> Timestamp {
    now.checked_add(wait).unwrap_or(Timestamp::MAX)
}
