//! One pass of a run: where it works, the engine that drives it, and the tidying up.

use std::sync::Arc;

use jiff::Timestamp;
use muleteer_core::{Event, Fault, FaultKind, Place, Record, RunStatus};
use muleteer_engine::{Engine, Saved};
use muleteer_journal::{InboxMessage, Lock, RunEntry, RunView, Writer};
use muleteer_mission::{Fact, Mission, Order, Stage};
use muleteer_routing::health::Health;
use muleteer_sim::Gateway;
use muleteer_workspace::snapshots::Trees;
use tokio_util::sync::CancellationToken;

use crate::changes::{ProjectSnapshotFirst, RunEdits};
use crate::pi_runner::status::StatusFile;
use crate::run::assembly::{Assembly, LoadedJob};
use crate::run::checks::{Checker, OutsideChanges, guard_tests};
use crate::run::fleet::Link;
use crate::run::gate::discreet::Discreet;
use crate::run::mission::Site;
use crate::run::simulation;
use crate::run::worktree::RunTree;
use crate::view::runs;
use crate::view::runs::RunReport;

/// A run that this process holds, and is ready to take from the top of its source to an end.
pub struct Pass {
    assembly: Assembly,
    journal: Writer,
    simulator: Option<Gateway>,
    saved: Saved,
    view: RunView,
    edits: RunEdits,
    status: Option<StatusFile>,
    tree: Option<RunTree>,
    /// As its events stand, if the run is a mission.
    mission: Option<Mission>,
}

impl Pass {
    pub(crate) fn new(
        assembly: Assembly,
        journal: Writer,
        simulator: Option<Gateway>,
    ) -> Result<Self, Fault> {
        let (mut saved, mut view) = (Saved::default(), RunView::default());
        let mut edits = RunEdits::new(journal.run().clone(), assembly.snapshots()?);
        journal.replay(|record| {
            edits.apply(&record);
            saved.apply(&record.event);
            view.apply(&record);
        })?;
        let (mut mission, mut news) = (None, Vec::new());
        if let LoadedJob::Mission(commission) = &assembly.job {
            news = commission
                .news_for(mission.insert(assembly.app.sealer().replay_mission(&journal)?));
        }
        let mut pass = Self {
            assembly,
            journal,
            simulator,
            saved,
            view,
            edits,
            status: None,
            tree: None,
            mission,
        };
        news.iter().try_for_each(|fact| pass.establish(fact))?;
        Ok(pass)
    }

    /// Says how far its mission is to go. Without an `order`, the last one stands.
    pub(crate) fn order(&mut self, order: Option<Order>) -> Result<(), Fault> {
        let Some(mut mission) = self.mission.clone() else { return Ok(()) };
        let fact = order.map(|order| mission.admit_order(order)).transpose()?;
        fact.iter().for_each(|fact| mission.apply(fact));
        // Not when a task is written, since only a run brings the grants.
        for task in mission.tasks_in_play().into_iter().filter(|it| it.stage == Stage::Waiting) {
            self.assembly.admit_checks_for_a_copy(&task.spec.checks).map_err(|fault| Fault {
                message: format!("task {}: {fault}", task.spec.id),
                ..fault
            })?;
        }
        fact.iter().try_for_each(|fact| self.establish(fact))
    }

    /// Journals a fact of its mission, from outside the engine.
    fn establish(&mut self, fact: &Fact) -> Result<(), Fault> {
        let stored = self.assembly.app.sealer().seal_fact(fact.stored(), &self.assembly.secrets());
        let record = Record { at: Timestamp::now(), event: Event::Mission(stored) };
        self.journal.append(std::slice::from_ref(&record))?;
        self.view.apply(&record);
        self.edits.apply(&record);
        self.mission.iter_mut().for_each(|mission| mission.apply(fact));
        Ok(())
    }

    /// Where its mission works, if it has one.
    async fn open_site(&mut self, scratch: Option<&Place>) -> Result<Option<Site>, Fault> {
        let Some(mission) = &self.mission else { return Ok(None) };
        let project = scratch.unwrap_or(&self.assembly.app.place);
        let site = Site::open(&self.assembly, project, self.run(), mission).await?;
        let standing = site.standing(mission);
        if let Some(fact) = site.branching(mission) {
            self.establish(&fact)?;
        }
        self.record(Event::Branch(standing));
        Ok(Some(site))
    }

    /// The run as earlier passes left it.
    pub fn report(&self) -> RunReport {
        RunReport { run: self.run().clone(), status: RunStatus::Running, view: self.view.clone() }
    }

    /// The run.
    pub fn run(&self) -> &RunEntry {
        self.journal.run()
    }

    /// What another process needs in order to [adopt](crate::App::adopt) it.
    pub fn lock(&self) -> &Lock {
        self.journal.lock()
    }

    /// Runs to an end, and gives `observe` each event. Cancelling `interrupt` ends it as interrupted.
    ///
    /// `stop` cancels `interrupt` too.
    pub async fn drive(
        mut self,
        interrupt: &CancellationToken,
        mut observe: impl FnMut(Record),
    ) -> RunReport {
        let stop = interrupt.clone();
        let driven = match self.journal.listen(move |InboxMessage::Stop(_)| stop.cancel()) {
            Ok(_listener) => self.try_drive(interrupt, &mut observe).await,
            Err(fault) => Err(fault),
        };
        if let Err(fault) = driven {
            let (status, error) = match fault.kind {
                FaultKind::Cancelled => (RunStatus::Interrupted, None),
                _ => (RunStatus::Failed, Some(fault)),
            };
            self.record(Event::PassEnded { status, result: ().into(), error, resume_at: None });
        }
        if let Some(tree) = self.tree.take() {
            self.close_tree(tree, &mut observe).await;
        }
        if !self.is_in_a_copy() {
            match self.edits.summary().await {
                Ok(changes) => drop(self.record(Event::Changed(changes))),
                Err(fault) => observe(self.record(Event::Notice(fault.message))),
            }
        }
        if let Some(Err(fault)) = self.status.take().map(StatusFile::finish) {
            observe(self.record(Event::Notice(fault.message)));
        }
        RunReport {
            run: self.run().clone(),
            status: self.view.ended.unwrap_or(RunStatus::Failed),
            view: self.view,
        }
    }

    /// Whether its steps work in a copy of the project, which is thrown away.
    fn is_in_a_copy(&self) -> bool {
        self.simulator.is_some() || self.assembly.app.copy.is_some()
    }

    /// A run whose work cannot be committed has not succeeded, whatever its steps did.
    async fn close_tree(&mut self, tree: RunTree, mut observe: impl FnMut(Record)) {
        match tree.close(self.journal.run(), &self.view, None).await {
            Ok((branch, notices)) => {
                notices.into_iter().for_each(|it| observe(self.record(Event::Notice(it))));
                self.record(Event::Branch(branch));
            }
            Err(fault) if matches!(self.view.ended, Some(RunStatus::Ok | RunStatus::Partial)) => {
                let (status, result) = (RunStatus::Failed, self.view.result.clone());
                self.record(Event::PassEnded {
                    status,
                    result,
                    error: Some(fault),
                    resume_at: None,
                });
            }
            Err(fault) => observe(self.record(Event::Notice(fault.message))),
        }
    }

    /// Takes in an event from outside the engine.
    pub(crate) fn record(&mut self, event: Event) -> Record {
        let record = Record { at: Timestamp::now(), event };
        self.view.apply(&record);
        self.edits.apply(&record);
        self.status.iter().for_each(|status| status.show(&record));
        // The journal may be what failed. The run then shows as interrupted, and can be resumed.
        let _ = self.journal.append(std::slice::from_ref(&record));
        record
    }

    async fn try_drive(
        &mut self,
        interrupt: &CancellationToken,
        mut observe: impl FnMut(Record),
    ) -> Result<(), Fault> {
        self.status = StatusFile::start(&self.assembly, self.run(), &self.view)?;
        if !self.is_in_a_copy() {
            for recovered in self.edits.recover().await? {
                self.record(recovered);
            }
        }
        self.tree = RunTree::open(&self.assembly, self.run()).await?;
        if let Some(branch) = self.tree.as_ref().map(RunTree::standing) {
            self.record(Event::Branch(branch));
        }
        let mut outside = OutsideChanges::default();
        if !self.is_in_a_copy() {
            let worktree = self.tree.as_ref().map(RunTree::place);
            outside = OutsideChanges::find(&self.assembly, &self.edits, worktree).await?;
        }
        outside.notices.into_iter().for_each(|it| observe(self.record(Event::Notice(it))));
        let Assembly { app, .. } = &self.assembly;
        let router = self.assembly.router(&self.run().name)?;
        // Key commands run here, so that the executor knows every key to keep from the tools.
        router.preflight()?;
        let scratch = if self.simulator.is_some() && app.copy.is_none() {
            Some(simulation::scratch(app).await?)
        } else {
            None
        };
        let site = self.open_site(scratch.as_ref().map(|scratch| scratch.place())).await?;
        let app = &self.assembly.app;
        let home =
            self.tree.as_ref().map_or(app.copy.as_ref().unwrap_or(&app.place), RunTree::place);
        let place = scratch.as_ref().map_or(home, |scratch| scratch.place());
        let place = site.as_ref().map_or(place, Site::place);
        // Made again, now that the key commands have run.
        self.edits.snapshots = match scratch.as_ref().map(|it| it.place()).or(app.copy.as_ref()) {
            Some(copy) => {
                self.assembly.snapshots_in(copy.root.with_added_extension("snapshots"))?
            }
            None => self.assembly.snapshots()?,
        };
        let snapshots = self.edits.snapshots.clone();
        let trees = Trees::new(snapshots.clone(), runs::file_name(self.run()), &self.edits.history);
        let mut supplies = self.assembly.supplies(place);
        (supplies.skills, supplies.starts_servers) =
            (router.skills().into(), self.simulator.is_none());
        let supplies = Arc::new(supplies);
        let fleet =
            Link::open(&self.assembly, &self.journal, place, router.skills(), &trees).await?;
        let here = || {
            let local =
                self.assembly.executor(place, supplies.clone()).with_snapshots(trees.clone());
            app.off_fleet(self.run(), Arc::new(local))
        };
        let mut executor = fleet.as_ref().map_or_else(here, Link::executor);
        if !self.is_in_a_copy() {
            executor = Arc::new(ProjectSnapshotFirst::new(executor, snapshots));
        }
        let engine = Engine {
            source: Box::new(Discreet {
                source: match self.mission.clone() {
                    Some(mission) => self.assembly.director(&router, mission, Some(self.run())),
                    None => self.assembly.source(&router, interrupt.clone())?,
                },
                secrets: self.assembly.secrets(),
                sealer: app.sealer(),
            }),
            router: &router,
            health: if self.simulator.is_some() {
                Health::default()
            } else {
                Health::shared(&app.folders.data)
            },
            executor,
            chores: None,
            place: place.clone(),
            policy: self.assembly.policy.clone(),
            limits: self.assembly.limits(),
            conventions: self.assembly.conventions(),
            range: self.assembly.range(&router)?.0,
            saved: std::mem::take(&mut self.saved),
            notices: (scratch.iter().filter_map(|scratch| scratch.notice()))
                .chain(self.assembly.notices.clone())
                .collect(),
        };
        let engine = Engine { source: self.assembly.rigged(engine.source, &router), ..engine };
        let engine = match &self.tree {
            Some(tree) => tree.configure_engine(engine),
            None => engine,
        };
        let mut engine = match site.as_ref().zip(self.mission.as_ref()) {
            Some((site, mission)) => {
                let local = self.assembly.executor(place, supplies.clone());
                site.configure_engine(engine, &self.assembly, local, mission)
            }
            None => engine,
        };
        let RunEdits { history, snapshots, .. } = &self.edits;
        if outside.may_break_checks {
            let source = self.assembly.source(&router, interrupt.clone())?;
            let source = self.tree.iter().fold(source, |source, tree| tree.rerooted(source));
            let checker = Checker::new(&self.assembly, &engine, &supplies, snapshots);
            checker.recheck(&mut engine, source, history, interrupt).await?;
        }
        guard_tests(&mut engine, &self.assembly, &supplies, &self.edits);
        let show = |record: Record| {
            self.view.apply(&record);
            self.edits.apply(&record);
            // This process wrote it, and so can read it.
            self.mission.iter_mut().for_each(|mission| drop(mission.read(&record.event)));
            self.status.iter().for_each(|status| status.show(&record));
            observe(record);
        };
        let driven = engine.drive(&mut self.journal, interrupt, show).await;
        supplies.close().await;
        if let Some(fleet) = fleet
            && let Err(fault) = fleet.close(self.view.ended == Some(RunStatus::Ok)).await
        {
            observe(self.record(Event::Notice(fault.message)));
        }
        if let Some((site, mission)) = site.zip(self.mission.take()) {
            self.record(Event::Branch(site.standing(&mission)));
            for notice in site.close(&mission).await.unwrap_or_else(|fault| vec![fault.message]) {
                observe(self.record(Event::Notice(notice)));
            }
        }
        driven
    }
}
