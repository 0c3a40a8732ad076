//! What real runs came to, and what that suggests. All of it is read from metadata.

mod figures;
mod period;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use muleteer_core::Fault;
use muleteer_journal::{Assignment, AttemptFacts, Journal, RunFacts};
use serde::{Serialize, Serializer};
use serde_json::json;

use self::figures::Counter;
pub use self::figures::Figures;
pub(crate) use self::figures::StepResult;
pub use self::period::Period;
use crate::App;

/// What steps can be divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are the whole story")]
pub enum Dimension {
    Program,
    Role,
    Group,
    Route,
    Runner,
    Arm,
}

/// The figures of one period.
#[derive(Clone, Debug)]
pub struct Stats {
    /// When.
    pub period: Period,
    /// What the rows are divided by. None is there twice.
    pub by: Vec<Dimension>,
    /// In the order of their keys.
    pub rows: Vec<Row>,
    /// A step that crossed routes is in several rows, and here once.
    pub total: Figures,
}

/// The steps that are alike in all that they are divided by.
#[derive(Clone, Debug)]
pub struct Row {
    /// One for each of [`Stats::by`]. Absent for steps with no role, group or arm.
    pub keys: Vec<Option<String>>,
    /// What they came to.
    pub figures: Figures,
}

/// Finds an attempt's row. Attempts are many and assignments few, so each is spelled out once.
#[derive(Default)]
struct Rows {
    by_assignment: HashMap<Rc<Assignment>, usize>,
    by_keys: BTreeMap<Vec<Option<String>>, usize>,
    counters: Vec<Counter>,
}

/// The figures of every project's real runs.
pub fn compute(app: &App, period: Period, wanted: &[Dimension]) -> Result<Stats, Fault> {
    let is_first = |&(place, by): &(usize, &Dimension)| !wanted[..place].contains(by);
    let by: Vec<Dimension> =
        wanted.iter().enumerate().filter(is_first).map(|(_, &by)| by).collect();
    let (mut rows, mut total, mut places) = (Rows::default(), Counter::default(), Vec::new());
    for_each_step(app, period, |run, attempts| {
        total.add(run, attempts, |_| true);
        places.clear();
        places.extend(attempts.iter().map(|attempt| rows.place(&attempt.assignment, &by)));
        for (index, &place) in places.iter().enumerate() {
            if !places[..index].contains(&place) {
                rows.counters[place].add(run, attempts, |index| places[index] == place);
            }
        }
    })?;
    let Rows { by_keys, mut counters, .. } = rows;
    let row = |(keys, place): (_, usize)| Row { keys, figures: counters[place].figures() };
    let rows = by_keys.into_iter().map(row).collect();
    Ok(Stats { period, by, rows, total: total.figures() })
}

pub(crate) fn for_each_step(
    app: &App,
    Period { since, until }: Period,
    visit: impl FnMut(&RunFacts, &[AttemptFacts]),
) -> Result<(), Fault> {
    let journal = Journal::existing(&app.folders.data)?;
    journal.map_or(Ok(()), |journal| journal.steps(since..until, visit))
}

impl Rows {
    fn place(&mut self, assignment: &Rc<Assignment>, by: &[Dimension]) -> usize {
        *self.by_assignment.entry(assignment.clone()).or_insert_with(|| {
            let keys = by.iter().map(|by| by.key(assignment)).collect();
            *self.by_keys.entry(keys).or_insert_with(|| {
                self.counters.push(Counter::default());
                self.counters.len() - 1
            })
        })
    }
}

impl Dimension {
    /// Every one.
    pub const ALL: [Self; 6] =
        [Self::Program, Self::Role, Self::Group, Self::Route, Self::Runner, Self::Arm];

    /// The name that users write.
    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Role => "role",
            Self::Group => "group",
            Self::Route => "route",
            Self::Runner => "runner",
            Self::Arm => "arm",
        }
    }

    fn key(self, assignment: &Assignment) -> Option<String> {
        match self {
            Self::Program => Some(assignment.program.clone()),
            Self::Role => assignment.role.clone(),
            Self::Group => assignment.group.clone(),
            Self::Route => Some(assignment.route.to_string()),
            Self::Runner => Some(assignment.route.runner.clone()),
            Self::Arm => assignment.arm.as_ref().map(|arm| {
                format!("{}/{}", arm.rollout, if arm.treated { "treated" } else { "control" })
            }),
        }
    }
}

/// A row is one object, with a field for each of its keys before its figures.
impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            #[serde(flatten)]
            keys: serde_json::Map<String, serde_json::Value>,
            #[serde(flatten)]
            figures: &'a Figures,
        }
        let Self { period: Period { since, until }, by, rows, total } = self;
        let rows = rows.iter().map(|Row { keys, figures }| {
            let keys = by.iter().zip(keys).map(|(by, key)| (by.name().to_owned(), json!(key)));
            Flat { keys: keys.collect(), figures }
        });
        let rows: Vec<_> = rows.collect();
        json!({"since": since, "until": until, "by": by, "rows": rows, "total": total})
            .serialize(serializer)
    }
}
