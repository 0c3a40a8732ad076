//! What each fact does to a mission.

use muleteer_core::{Event, Fault, FaultKind, Route, StepId, stored};

use super::{AskedStep, End, Mission, Planning, StepPurpose};
use crate::evidence::Report;
use crate::task::Round;
use crate::{Acceptor, Evidence, EvidenceState, Fact, Order, Stage, Task, TaskSpec, Verdict};

impl Mission {
    /// Applies the next event of the mission's run. A fact of an unknown kind is skipped.
    pub fn read(&mut self, event: &Event) -> Result<(), Fault> {
        match event {
            Event::AttemptStarted { step, route, .. } => self.attempted(step, route),
            Event::Mission(fact) => {
                let fact = stored::from_value(fact).map_err(|error| {
                    Fault::new(
                        FaultKind::Journal,
                        format!("a fact of the mission is damaged ({error})"),
                    )
                    .hint("bring it back with `muleteer backup restore BACKUP --only journal`")
                })?;
                fact.iter().for_each(|fact| self.apply(fact));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn attempted(&mut self, step: &StepId, route: &Route) {
        self.routes.insert(step.to_string(), route.clone());
    }

    pub fn apply(&mut self, fact: &Fact) {
        let keeps_end = matches!(
            fact,
            Fact::Accepted { .. } | Fact::Rejected { .. } | Fact::Applied | Fact::Published(_)
        );
        if !keeps_end {
            self.end.take_if(|end| *end != End::Cancelled);
        }
        match fact {
            Fact::Sealed { redacted, .. } => self.apply(redacted),
            Fact::Briefed(brief) => {
                if brief.checks != self.brief.checks
                    || brief.may_change_tests != self.brief.may_change_tests
                {
                    (self.baselines, self.checked_commit) = Default::default();
                }
                self.brief = brief.clone();
            }
            Fact::Branched { branch, base, head } => {
                (self.head, self.published) = (head.clone(), head.clone());
                (self.branch, self.base, self.tip) =
                    (Some(branch.clone()), base.clone(), base.clone());
            }
            Fact::Published(commit) => self.published = Some(commit.clone()),
            Fact::Ordered(order) => self.ordered(order),
            Fact::BranchChecked { commit, results } => {
                self.baselines.insert(commit.clone(), results.clone());
                self.checked_commit = Some(commit.clone());
            }

            Fact::PlannerAsked { step } => {
                self.planning.asked = Some(step.clone());
                self.steps.push(AskedStep { step: step.clone(), purpose: StepPurpose::Plan });
            }
            Fact::Planned(tasks) => {
                let replans = self.planning.replans + u32::from(!self.tasks.is_empty());
                self.planning = Planning { replans, ..Planning::default() };
                self.tasks.retain(|task| task.stage == Stage::Done);
                self.mark_stale(|_| true);
                tasks.iter().for_each(|spec| self.write(spec));
            }
            Fact::PlanRefused { tasks, reasons } => {
                let planning = &mut self.planning;
                (planning.asked, planning.refusals) = (None, planning.refusals + 1);
                planning.refused = Some((tasks.clone(), reasons.clone()));
            }
            Fact::PlannerGaveUp => {
                self.restart_planning();
                (self.planning.gave_up, self.planning.replans) = (true, self.planning.replans + 1);
            }
            Fact::Questioned(question) => {
                self.restart_planning();
                self.questions.push((question.clone(), None));
            }
            Fact::Answered(text) => {
                if let Some((_, answer)) = self.questions.last_mut() {
                    *answer = Some(text.clone());
                }
            }
            Fact::Written(spec) => {
                self.cancel_planning();
                self.mark_stale(|evidence| evidence.task == spec.id);
                self.write(spec);
            }
            Fact::Removed(id) => {
                self.cancel_planning();
                self.mark_stale(|evidence| evidence.task == *id);
                self.tasks.retain(|task| task.spec.id != *id);
            }
            Fact::MendingAdded(spec) => {
                let results = self.results().to_vec();
                self.planning.fix_ups += 1;
                self.write(spec);
                self.change(&spec.id, |task| {
                    (task.round, task.repairs, task.results) = (Round::Repair, 1, results);
                    task.reasons = task.faults();
                });
            }

            Fact::Started { task } => {
                let tip = self.tip.clone();
                self.change(task, |task| task.start(&tip));
            }
            Fact::WorkerAsked { task, step, packet } => {
                let is_investigation = self.task(task).is_ok_and(Task::is_investigation);
                let purpose = if is_investigation {
                    StepPurpose::Investigate
                } else {
                    StepPurpose::Implement
                };
                self.steps.push(AskedStep { step: step.clone(), purpose });
                self.change(task, |task| {
                    task.ask(step);
                    task.workers.push(step.clone());
                    (task.packet, task.finished) = (Some(packet.clone()), false);
                });
            }
            Fact::Reported { task, report } => {
                report.iter().for_each(|report| self.propose(task, report));
                self.change(task, |task| task.reported(report));
            }
            Fact::Committed { task, commit } => self.change(task, |task| task.committed(commit)),
            Fact::Checked { task, results, before, unresolved, changed_tests, diff } => {
                if let Some((before, base)) = before.clone().zip(self.task(task).ok()) {
                    self.baselines.entry(base.base.clone()).or_insert(before);
                }
                self.change(task, |task| {
                    (task.results, task.unresolved) = (results.clone(), unresolved.clone());
                    (task.diff, task.stage) = (diff.clone(), Stage::Reviewing);
                    (task.changed_tests, task.overlooked) = (changed_tests.clone(), Vec::new());
                });
            }
            Fact::ReviewerAsked { task, step } => {
                self.steps.push(AskedStep { step: step.clone(), purpose: StepPurpose::Review });
                self.change(task, |task| task.ask(step));
            }
            Fact::Overlooked { task, criteria } => self.change(task, |task| {
                (task.overlooked, task.asked) = (criteria.clone(), None);
            }),
            Fact::Judged { task, review, verdict, reasons } => self.change(task, |task| {
                (task.review, task.reasons) = (review.clone(), reasons.clone());
                (task.verdict, task.asked) = (Some(*verdict), None);
                task.stage = match verdict {
                    Verdict::Pass => Stage::Merging,
                    Verdict::Reject => Stage::Rejected,
                    Verdict::Blocked => Stage::Blocked,
                };
            }),
            Fact::RepairStarted { task } => self.change(task, |task| {
                (task.stage, task.round) = (Stage::Working, Round::Repair);
                task.repairs += 1;
            }),
            Fact::Blocked { task, reason } => self.change(task, |task| task.block(reason.clone())),
            Fact::Landed { task, commit, conflicts } => self.landed(task, commit, conflicts),
            Fact::Concluded { task } => self.change(task, |task| task.stage = Stage::Done),

            Fact::Accepted { evidence, by } => {
                self.set_evidence_state(evidence, EvidenceState::Accepted, Some(*by))
            }
            Fact::Rejected { evidence } => {
                self.set_evidence_state(evidence, EvidenceState::Rejected, None)
            }

            Fact::Completed => self.ended(End::Completed),
            Fact::Failed(reason) => self.ended(End::Failed(reason.clone())),
            Fact::Cancelled => self.ended(End::Cancelled),
            Fact::Applied => self.applied = true,
        }
    }

    fn change(&mut self, id: &str, change: impl FnOnce(&mut Task)) {
        if let Some(task) = self.tasks.iter_mut().find(|task| task.spec.id == id) {
            change(task);
        }
    }

    /// Adds a task, or replaces the one with its id.
    fn write(&mut self, spec: &TaskSpec) {
        self.tasks_made += 1;
        let task = Task::new(spec.clone(), self.tasks_made);
        match self.tasks.iter_mut().find(|known| known.spec.id == spec.id) {
            Some(known) => *known = task,
            None => self.tasks.push(task),
        }
    }

    fn ordered(&mut self, order: &Order) {
        self.order = order.clone();
        let tip = self.tip.clone();
        match order {
            Order::All | Order::Draft => {}
            Order::Run(id) => {
                self.cancel_planning();
                let blocked = self.lineage(id).into_iter().filter(|it| it.stage == Stage::Blocked);
                for spec in Vec::from_iter(blocked.map(|task| task.spec.clone())) {
                    self.write(&spec);
                }
            }
            Order::Verify(None) => self.checked_commit = None,
            Order::Verify(Some(id)) => {
                self.cancel_planning();
                self.change(id, |task| {
                    if task.stage == Stage::Done {
                        (task.base, task.commit, task.reviews_branch) = (tip.clone(), tip, true);
                    }
                    (task.stage, task.asked, task.verdict) = (Stage::Checking, None, None);
                });
            }
        }
    }

    /// Drops any planning in progress, because the user has stepped in.
    fn cancel_planning(&mut self) {
        self.restart_planning();
        self.questions.pop_if(|(_, answer)| answer.is_none());
    }

    fn restart_planning(&mut self) {
        let Planning { replans, fix_ups, .. } = self.planning;
        self.planning = Planning { replans, fix_ups, ..Planning::default() };
    }

    fn ended(&mut self, end: End) {
        self.restart_planning();
        if self.order != Order::Draft {
            self.order = Order::All;
        }
        self.end = Some(end);
    }

    fn landed(&mut self, id: &str, commit: &str, conflicts: &[String]) {
        let tip = self.tip.clone();
        self.change(id, |task| {
            (task.base, task.commit) = (tip.clone(), commit.to_owned());
            task.conflicts = conflicts.to_vec();
            if conflicts.is_empty() {
                task.stage = Stage::Done;
            } else {
                (task.stage, task.round, task.verdict) = (Stage::Working, Round::Conflict, None);
            }
        });
        if conflicts.is_empty() && commit != tip {
            (self.tip, self.applied) = (commit.to_owned(), false);
            let blocked = self.tasks.iter().filter(|task| task.stage == Stage::Blocked);
            let outdated: Vec<String> = blocked.map(|task| task.spec.id.clone()).collect();
            self.mark_stale(|evidence| outdated.contains(&evidence.task));
        }
    }

    fn propose(&mut self, id: &str, report: &Report) {
        let Ok(task) = self.task(id) else { return };
        let step = task.asked.clone().unwrap_or_default();
        let evidence = Evidence {
            id: format!("e{}", self.evidence.len() + 1),
            task: id.to_owned(),
            route: self.routes.get(&step).cloned(),
            step,
            commit: task.commit.clone(),
            summary: report.summary.clone(),
            details: report.evidence.clone(),
            state: EvidenceState::Proposed,
            accepted_by: None,
        };
        let replaced = |it: &&mut Evidence| it.task == id && it.state != EvidenceState::Rejected;
        for earlier in self.evidence.iter_mut().filter(replaced) {
            (earlier.state, earlier.accepted_by) = (EvidenceState::Stale, None);
        }
        self.evidence.push(evidence);
    }

    /// Marks as stale the proposed evidence that `is_old`.
    fn mark_stale(&mut self, is_old: impl Fn(&Evidence) -> bool) {
        let proposed = self.evidence.iter_mut().filter(|it| it.state == EvidenceState::Proposed);
        proposed.filter(|it| is_old(it)).for_each(|it| it.state = EvidenceState::Stale);
    }

    fn set_evidence_state(&mut self, id: &str, state: EvidenceState, by: Option<Acceptor>) {
        if let Some(evidence) = self.evidence.iter_mut().find(|evidence| evidence.id == id) {
            (evidence.state, evidence.accepted_by) = (state, by);
        }
    }
}
