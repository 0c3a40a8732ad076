//! What the user may do to a mission that is not running.

use muleteer_core::text::slug;
use muleteer_core::{Fault, FaultKind};

use crate::mission::free_name;
use crate::{
    Acceptor, Evidence, EvidenceState, Fact, Mission, MissionState, Order, Stage, TaskSpec, plan,
};

/// In characters. Every later prompt holds the whole answer.
const LONGEST_ANSWER: usize = 32_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Amendment {
    /// Accept the evidence with this id.
    Accept(String),
    /// Keep the evidence with this id out of every later packet.
    Reject(String),
    Answer(String),
    /// Add a task. Without an id, it is named after its objective.
    Add(TaskSpec),
    /// Replace the task with the same id, which then starts over.
    Edit(TaskSpec),
    Remove(String),
}

impl Mission {
    /// Returns the fact that records `amendment`, or refuses it.
    pub fn admit(&self, amendment: Amendment) -> Result<Fact, Fault> {
        self.check_open()?;
        match amendment {
            Amendment::Accept(evidence) => {
                if self.find_evidence(&evidence)?.state == EvidenceState::Stale {
                    let message = format!("evidence {evidence} is stale: the mission has moved on");
                    return Err(refusal(message).hint("run its task again for a new report"));
                }
                Ok(Fact::Accepted { evidence, by: Acceptor::User })
            }
            Amendment::Reject(evidence) => match self.find_evidence(&evidence)?.state {
                EvidenceState::Stale => Err(refusal(format!(
                    "evidence {evidence} is stale, so no packet holds it anyway"
                ))),
                _ => Ok(Fact::Rejected { evidence }),
            },
            Amendment::Answer(_) if self.question().is_none() => {
                Err(refusal("the planner has no open question"))
            }
            Amendment::Answer(text) if text.trim().is_empty() => {
                Err(refusal("the answer is empty"))
            }
            Amendment::Answer(text) if text.chars().count() > LONGEST_ANSWER => {
                Err(refusal(format!("the answer has over {LONGEST_ANSWER} characters"))
                    .hint("shorten it: every agent of the mission is given all of it"))
            }
            Amendment::Answer(text) => Ok(Fact::Answered(text)),
            Amendment::Add(mut spec) => {
                if spec.id.is_empty() {
                    let words = slug(&spec.objective);
                    let stem = Vec::from_iter(words.split('-').take(3)).join("-");
                    let stem: String = stem.chars().take(32).collect();
                    let stem = if stem.is_empty() { "task" } else { &stem };
                    spec.id = free_name(stem, |id| self.task(id).is_ok());
                }
                self.check_plan(None, Some(&spec)).map(|()| Fact::Written(spec))
            }
            Amendment::Edit(spec) => {
                self.check_plan(Some(&spec.id), Some(&spec)).map(|()| Fact::Written(spec))
            }
            Amendment::Remove(id) => self.check_plan(Some(&id), None).map(|()| Fact::Removed(id)),
        }
    }

    /// Returns the fact that records `order`, or refuses it.
    pub fn admit_order(&self, order: Order) -> Result<Fact, Fault> {
        self.check_open()?;
        match &order {
            Order::All | Order::Draft => {}
            Order::Run(id) => drop(self.task(id)?),
            Order::Verify(None) if self.brief.checks.is_empty() => {
                return Err(refusal("the mission has no check to run")
                    .hint("name a task, to have it reviewed again"));
            }
            Order::Verify(None) => {}
            Order::Verify(Some(id)) => {
                let task = self.task(id)?;
                if task.is_investigation() {
                    return Err(refusal(format!(
                        "task {id} is an investigation, which has no diff"
                    ))
                    .hint("accept or reject its evidence instead"));
                }
                if matches!(task.stage, Stage::Waiting | Stage::Working | Stage::Committing) {
                    return Err(refusal(format!("task {id} has no finished work to verify"))
                        .hint("run it first, with `muleteer mission run`"));
                }
            }
        }
        Ok(Fact::Ordered(order))
    }

    /// Refuses a mission that has been cancelled.
    pub fn check_open(&self) -> Result<(), Fault> {
        if self.state() == MissionState::Cancelled {
            return Err(refusal("the mission was cancelled").hint("start another"));
        }
        Ok(())
    }

    fn find_evidence(&self, id: &str) -> Result<&Evidence, Fault> {
        self.evidence
            .iter()
            .find(|evidence| evidence.id == id)
            .ok_or_else(|| refusal(format!("the mission has no evidence `{id}`")))
    }

    /// Checks the plan, `without` one task and `with` another, by the rules that bind the planner.
    fn check_plan(&self, without: Option<&str>, with: Option<&TaskSpec>) -> Result<(), Fault> {
        if let Some(id) = without
            && self.task(id)?.stage == Stage::Done
        {
            return Err(refusal(format!("task {id} is done, and cannot be changed"))
                .hint("add another with `muleteer mission add`"));
        }
        let open = self.tasks.iter().filter(|task| task.stage != Stage::Done).map(|it| &it.spec);
        let open: Vec<_> =
            open.filter(|spec| Some(spec.id.as_str()) != without).chain(with).cloned().collect();
        let done: Vec<&str> = self.done().map(|task| task.spec.id.as_str()).collect();
        match plan::flaws(&open, &done, self.brief.bounds.max_tasks).as_slice() {
            [] => Ok(()),
            flaws => Err(refusal(format!("the plan would be unsound: {}", flaws.join("; ")))),
        }
    }
}

fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Usage, message)
}
