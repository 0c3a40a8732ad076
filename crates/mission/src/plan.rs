//! What a planner delivers, and why code may refuse it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoStaticStr;

/// A planner asks the user something by delivering a task with this id.
pub(crate) const QUESTION: &str = "question";

const LONGEST_ID: usize = 64;
/// In characters, for all of a task's text. A packet then always has room for it.
const LONGEST_TASK: usize = 12_000;

/// The kind of a task. Each role draws its routes from the group with its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Finds things out, and changes nothing.
    Investigation,
    #[default]
    Implementation,
    /// Reviews work.
    Verification,
}

/// A task, as a planner or the user wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpec {
    /// Unique within the mission.
    pub id: String,
    pub role: Role,
    pub objective: String,
    /// What a reviewer must find to be true.
    pub criteria: Vec<String>,
    /// The tasks that must be done first.
    pub depends_on: Vec<String>,
    /// Commands that must pass.
    #[serde(default)]
    pub checks: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct PlannerAnswer {
    pub(crate) tasks: Vec<TaskSpec>,
    /// Not in the schema, but a model may well put its question here.
    question: Option<String>,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Investigation, Self::Implementation, Self::Verification];

    /// The name that users and planners write.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl PlannerAnswer {
    pub(crate) fn schema() -> Value {
        let texts = json!({"type": "array", "items": {"type": "string"}});
        json!({
            "type": "object",
            "required": ["tasks"],
            "properties": {"tasks": {"type": "array", "items": {
                "type": "object",
                "required": ["id", "role", "objective", "criteria", "depends_on"],
                "properties": {
                    "id": {"type": "string"},
                    "role": {"type": "string", "enum": Role::ALL},
                    "objective": {"type": "string"},
                    "criteria": texts,
                    "depends_on": texts,
                    "checks": texts,
                },
            }}},
        })
    }

    pub(crate) fn question(&self) -> Option<&str> {
        let task = self.tasks.iter().find(|task| task.id == QUESTION).map(|task| &task.objective);
        task.or(self.question.as_ref()).map(|text| text.trim()).filter(|text| !text.is_empty())
    }
}

impl TaskSpec {
    fn flaws(&self) -> impl Iterator<Item = String> {
        let Self { id, objective, criteria, checks, .. } = self;
        let is_blank = |text: &String| text.trim().is_empty();
        let size: usize =
            criteria.iter().chain(checks).chain([objective]).map(|it| it.chars().count() + 3).sum();
        let is_name =
            !is_blank(id) && id.chars().count() <= LONGEST_ID && !id.contains(char::is_control);
        [
            (!is_name, format!("needs an id of one line, with 1 to {LONGEST_ID} characters")),
            (is_blank(objective), "has no objective".to_owned()),
            (criteria.iter().any(is_blank), "has an empty criterion".to_owned()),
            (checks.iter().any(is_blank), "has an empty check".to_owned()),
            (size > LONGEST_TASK, format!("has over {LONGEST_TASK} characters; split it")),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(move |(_, flaw)| format!("task `{id}` {flaw}"))
    }
}

/// Every reason to refuse `tasks` as the remaining work. `done` holds the ids of the finished
/// tasks.
pub(crate) fn flaws(tasks: &[TaskSpec], done: &[&str], max_tasks: usize) -> Vec<String> {
    if tasks.len() > max_tasks {
        let count = tasks.len();
        return vec![format!("the plan has too many tasks: {count}, and max_tasks is {max_tasks}")];
    }
    let mut flaws: Vec<String> = tasks.iter().flat_map(TaskSpec::flaws).collect();
    let mut ids: HashSet<&str> = done.iter().copied().collect();
    for (place, task) in tasks.iter().enumerate() {
        let is_duplicate = |other: &&TaskSpec| {
            (other.role, &other.objective, &other.criteria, &other.checks, &other.depends_on)
                == (task.role, &task.objective, &task.criteria, &task.checks, &task.depends_on)
        };
        if !ids.insert(&task.id) {
            flaws.push(format!("the id `{}` is a duplicate", task.id));
        } else if let Some(duplicate) = tasks[..place].iter().find(is_duplicate) {
            flaws.push(format!("task `{}` is a duplicate of `{}`", task.id, duplicate.id));
        }
    }
    for TaskSpec { id, depends_on, .. } in tasks {
        let unknown = depends_on.iter().filter(|needed| !ids.contains(needed.as_str()));
        flaws.extend(
            unknown.map(|needed| format!("task `{id}` depends on unknown task `{needed}`")),
        );
    }
    flaws.extend(
        cycle(tasks).map(|ids| format!("the dependencies form a cycle: {}", ids.join(" -> "))),
    );
    flaws
}

/// A path of dependencies that ends where it began.
fn cycle(tasks: &[TaskSpec]) -> Option<Vec<&str>> {
    fn awaited<'a>(task: &TaskSpec, among: &[&'a TaskSpec]) -> Option<&'a TaskSpec> {
        among.iter().copied().find(|other| task.depends_on.contains(&other.id))
    }
    // Once every task that could start has been taken away, each that is left waits for another.
    let mut stuck: Vec<&TaskSpec> = tasks.iter().collect();
    while let Some(free) = stuck.iter().position(|task| awaited(task, &stuck).is_none()) {
        stuck.remove(free);
    }
    let (mut path, mut task) = (Vec::new(), *stuck.first()?);
    loop {
        let seen = path.iter().position(|&id| id == task.id);
        path.push(task.id.as_str());
        match seen {
            Some(start) => return Some(path.split_off(start)),
            None => task = awaited(task, &stuck)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses an outline such as `a b:a`, where `b` depends on `a`.
    fn plan(outline: &str) -> Vec<TaskSpec> {
        let task = |word: &str| {
            let mut names = word.split(':').map(str::to_owned);
            let id = names.next().unwrap();
            TaskSpec {
                objective: word.into(),
                id,
                depends_on: names.collect(),
                ..TaskSpec::default()
            }
        };
        outline.split(' ').map(task).collect()
    }

    #[test]
    fn says_why_a_plan_is_refused() {
        for (outline, expected) in [
            ("a b:a:old c:a:b", ""),
            ("a:a", "the dependencies form a cycle: a -> a"),
            ("d:a a:b b:c c:a", "the dependencies form a cycle: a -> b -> c -> a"),
            ("a:nope", "task `a` depends on unknown task `nope`"),
            ("a a", "the id `a` is a duplicate"),
            ("old", "the id `old` is a duplicate"),
            (":old", "task `` needs an id of one line, with 1 to 64 characters"),
            ("a b c d e", "the plan has too many tasks: 5, and max_tasks is 4"),
        ] {
            assert_eq!(flaws(&plan(outline), &["old"], 4).join("; "), expected, "{outline}");
        }
    }

    #[test]
    fn the_same_work_under_two_ids_is_a_duplicate() {
        let mut tasks = plan("a a");
        tasks[1].id = "b".into();
        assert_eq!(flaws(&tasks, &[], 4), ["task `b` is a duplicate of `a`"]);
    }
}
