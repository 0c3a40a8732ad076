//! One pass of a run, as a state machine that never waits.
//!
//! [`asking`] is its side of the talk with the source, [`scheduling`] starts attempts, [`reports`]
//! takes in what they say, [`verdicts`] ends steps, and [`ending`] ends the pass. [`reuse`] spares
//! the steps that need not run.

mod asking;
mod ending;
mod reports;
mod reuse;
mod scheduling;
mod seats;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use muleteer_contract::{Attempt, Bases, Contract, ParsedSpec};
use muleteer_core::{
    CallId, Conventions, Event, Fault, Flow, Input, Inspection, Key, Place, Policy, Record, Reply,
    Source, StepId,
};
use muleteer_routing::health::{Health, HealthBoard, ProbePolicy};
use serde_json::Value;
use tokio::sync::oneshot;

use self::asking::Replay;
use self::ending::Ending;
use self::reuse::Ledger;
pub use self::reuse::{CheckedStep, sample};
use self::seats::Seats;
use crate::admission::{Admission, Admitted, StepNames};
use crate::keys::KeyChain;
use crate::ladder::RetryState;
use crate::range::RangeTracker;
use crate::saved::{Outlay, Unfinished};
use crate::{Engine, Limits, Saved};

/// A live step's number within the pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepNo(usize);

/// What tells this run from every other.
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) started_at: Timestamp,
}

/// What the driver must do, in this order.
pub(crate) struct Effects {
    pub(crate) records: Vec<Record>,
    /// The pass is over.
    pub(crate) finished: bool,
    /// Stop every attempt.
    pub(crate) cancel: bool,
    /// Attempts that wait to hear that their event is durable, and the `flow`.
    pub(crate) receipts: Vec<oneshot::Sender<Flow>>,
    pub(crate) flow: Flow,
    /// Children's answers, for their parents.
    pub(crate) replies: Vec<(oneshot::Sender<Reply>, Reply)>,
    pub(crate) attempts: Vec<(StepNo, Attempt)>,
    pub(crate) chores: Vec<(CallId, Value)>,
    /// When to call [`Run::proceed`] even if nothing has happened.
    pub(crate) wake_at: Option<Timestamp>,
}

pub(crate) struct Run<'a> {
    identity: Identity,
    place: Place,
    policy: Arc<Policy>,
    conventions: Conventions,
    bases: Bases,
    limits: Limits,
    now: Timestamp,
    random: fastrand::Rng,
    effects: Effects,
    notices: HashSet<String>,

    /// Absent once it has ended, or must be told no more.
    source: Option<Box<dyn Source + 'a>>,
    keys: KeyChain,
    names: StepNames,
    saved: Saved,
    ranger: RangeTracker,
    ledger: Ledger,
    /// Each step that the source has asked for, and the verdict on it that the journal has.
    judged: HashMap<CallId, (StepId, Option<bool>)>,
    /// Requests that cannot run, waiting to be thrown.
    refusals: VecDeque<(CallId, Fault)>,
    refused: usize,
    /// Saved answers that have been asked for, by the order in which they first finished.
    replays: BTreeMap<u64, Replay>,
    timers: BTreeMap<(Timestamp, CallId), Key>,
    /// The timers, live or saved, that have neither fired nor been cleared.
    armed: HashSet<CallId>,
    /// Timers that have fired with no step under way, since a step was last asked for.
    idle_timers: usize,
    /// What `budget.spent()` gives: the output tokens of the steps that the source has heard from.
    spent: u64,

    admission: Admission<'a>,
    allows_handoff: bool,
    health: Health,
    urgency: ProbePolicy,
    steps: HashMap<StepNo, Step>,
    asked: usize,
    queue: VecDeque<StepNo>,
    /// Steps that keep their slot while they wait for a route.
    waiting: BTreeSet<(Timestamp, StepNo)>,
    seats: Seats,
    /// Steps that count towards `max_steps`: reused or started.
    counted: usize,
    running: usize,
    /// How many chores are under way.
    chores: usize,
    outlay: Outlay,

    lost_something: bool,
    /// Names the steps that the source forgot to wait for.
    unawaited: Option<Fault>,
    ending: Option<Ending>,
}

/// A step that the journal could not answer, until it ends.
struct Step {
    id: StepId,
    key: Key,
    spec: ParsedSpec,
    asker: Asker,
    /// Absent until it first gets a slot.
    routes: Option<Admitted>,
    /// A child's routes, until it is admitted. They are chosen before it exists.
    given_routes: Option<Admitted>,
    climb: RetryState,
    contract: Option<Arc<Contract>>,
    /// What carries over from one attempt to the next. Its history is empty while an attempt has it.
    work: Unfinished,
    /// What its contract was last found to be.
    inspection: Option<Box<Inspection>>,
    /// It has been attempted in this pass, on the routes that it has now.
    was_tried: bool,
    attempt: Option<Running>,
    /// How many children it is waiting for.
    children: usize,
    /// Its last child's answer, held until its provider has room for it again.
    held_reply: Option<(oneshot::Sender<Reply>, Reply)>,
}

enum Asker {
    Source(CallId),
    Parent(StepNo, oneshot::Sender<Reply>),
}

#[derive(Clone, Copy)]
struct Running {
    /// Its route's place among the step's candidates.
    place: usize,
    /// It tests an unwell route, and has had no answer yet.
    probe: bool,
    /// It has started a tool that may change files, since declared files were last looked for.
    has_changed_files: bool,
}

impl<'a> Run<'a> {
    pub(crate) fn start(engine: Engine<'a>, identity: Identity, seed: u64, now: Timestamp) -> Self {
        let Engine {
            source,
            router,
            health,
            executor: _,
            chores: _,
            place,
            policy,
            limits,
            conventions,
            range,
            saved,
            notices,
        } = engine;
        let mut run = Self {
            identity,
            bases: Bases::of(&place, &conventions),
            conventions,
            ranger: RangeTracker::new(range),
            ledger: Ledger::default(),
            place,
            policy,
            now,
            random: fastrand::Rng::with_seed(seed),
            effects: Effects::none(),
            notices: HashSet::new(),
            source: Some(source),
            keys: KeyChain::default(),
            names: StepNames::default(),
            judged: HashMap::new(),
            refusals: VecDeque::new(),
            refused: 0,
            replays: BTreeMap::new(),
            timers: BTreeMap::new(),
            armed: HashSet::new(),
            idle_timers: 0,
            spent: 0,
            admission: Admission::new(router, limits.max_cost.is_some(), seed),
            allows_handoff: router.allows_handoff(),
            health,
            urgency: ProbePolicy { since: now, resumed: saved.is_resume() },
            steps: HashMap::new(),
            asked: 0,
            queue: VecDeque::new(),
            waiting: BTreeSet::new(),
            seats: Seats::default(),
            counted: 0,
            running: 0,
            chores: 0,
            outlay: saved.outlay(),
            lost_something: false,
            unawaited: None,
            ending: None,
            limits,
            saved,
        };
        run.record(Event::PassStarted { rollout: router.rollout() });
        notices.into_iter().for_each(|notice| run.notice(notice));
        run.tell_source(Input::Start);
        run
    }

    /// Does all that can be done at `now`, and hands over what has come of it.
    pub(crate) fn proceed(&mut self, now: Timestamp) -> Effects {
        self.now = now;
        self.fire_timers();
        self.insist_on_earlier_files();
        self.schedule();
        self.end_if_over();
        let alarms =
            [self.timers.keys().next().map(|&(at, _)| at), self.waiting.first().map(|&(at, _)| at)];
        self.effects.wake_at = alarms.into_iter().flatten().min().filter(|_| self.ending.is_none());
        self.effects.flow = if self.overspent().is_some() { Flow::Pause } else { Flow::Continue };
        std::mem::replace(&mut self.effects, Effects::none())
    }

    fn record(&mut self, event: Event) {
        self.effects.records.push(Record { at: self.now, event });
    }

    fn notice(&mut self, text: String) {
        if self.notices.insert(text.clone()) {
            self.record(Event::Notice(text));
        }
    }

    fn update_health<T>(&mut self, change: impl FnOnce(&mut HealthBoard) -> T) -> T {
        let (value, saved) = self.health.update(self.now, change);
        if let Err(error) = saved {
            self.notice(format!("route health cannot be shared with other runs: {error}"));
        }
        value
    }
}

impl Effects {
    fn none() -> Self {
        Self {
            records: Vec::new(),
            finished: false,
            cancel: false,
            receipts: Vec::new(),
            flow: Flow::Continue,
            replies: Vec::new(),
            attempts: Vec::new(),
            chores: Vec::new(),
            wake_at: None,
        }
    }
}
