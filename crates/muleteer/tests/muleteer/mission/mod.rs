//! Missions, on a small repository whose tests fail.

mod by_hand;
mod crash;
mod landing;
mod planning;
mod routes;
mod verification;

use muleteer_sim::{Reply, Request};
use serde_json::{Value, json};

use crate::bed::{Bed, Ran};

const TESTS: &str = r#". ./add.sh; . ./mul.sh
for name in ${1:-add mul}; do
  case $name in add) want=5;; mul) want=6;; esac
  [ "$($name 2 3)" = $want ] || { echo "$name gives $($name 2 3)"; exit 1; }
done
"#;
const FIX_ADD: &str = "echo 'add() { echo $(($1 + $2)); }' > add.sh";
const FIX_MUL: &str = "echo 'mul() { echo $(($1 * $2)); }' > mul.sh";
const START: [&str; 8] =
    ["mission", "start", "Make the tests pass", "--check", "sh test.sh", "--run", "m", "--json"];

/// Whom a request is from.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Agent {
    Planner,
    Worker(String),
    Repairer(String),
    Reviewer(String),
}

impl Agent {
    fn of(request: &Request) -> Self {
        let prompt = request.prompt();
        let id = |heading| Some(after(&prompt, heading)?.split(' ').next()?.to_owned());
        match (id("# Your task: "), id("# The task to review: ")) {
            (Some(id), _) if prompt.contains("\n# Repair") => Self::Repairer(id),
            (Some(id), _) => Self::Worker(id),
            (None, Some(id)) => Self::Reviewer(id),
            (None, None) => Self::Planner,
        }
    }
}

/// The rest of the first line of `text` that starts with `start`.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(start))
}

fn deliver(answer: Value) -> Reply {
    Reply::call("StructuredOutput", answer)
}

/// An implementation whose worker runs `first`, and whose repairer runs `repair`.
pub(crate) fn task(id: &str, first: &str, repair: &str) -> Value {
    let objective = format!("Mend {id}\nFirst: {first}\nRepair: {repair}");
    json!({"id": id, "role": "implementation", "objective": objective, "criteria": [format!("{id} is right")], "depends_on": []})
}

fn with(mut task: Value, field: &str, value: Value) -> Value {
    task[field] = value;
    task
}

/// A task whose check is the test of the function `id`.
fn tested(id: &str, first: &str, repair: &str) -> Value {
    with(task(id, first, repair), "checks", json!([format!("sh test.sh {id}")]))
}

fn investigation(id: &str) -> Value {
    with(task(id, "", ""), "role", json!("investigation"))
}

/// One task with nothing to do or to check.
fn idle_plan() -> Value {
    json!([task("add", "", "")])
}

fn honest_plan() -> Value {
    json!([tested("add", FIX_ADD, ""), tested("mul", FIX_MUL, "")])
}

/// A planner that delivers `plan`, workers that always claim success, and a reviewer who passes everything.
pub(crate) fn usual(plan: &Value, request: &Request) -> Reply {
    let prompt = request.prompt();
    let (id, command) = match Agent::of(request) {
        Agent::Planner => return deliver(json!({"tasks": plan})),
        Agent::Reviewer(id) => return review("pass", &id, "satisfied"),
        Agent::Worker(id) => (id, after(&prompt, "First: ")),
        Agent::Repairer(id) => (id, after(&prompt, "Repair: ")),
    };
    match command.filter(|command| !command.is_empty() && request.turn() == 0) {
        Some(command) => Reply::call("bash", json!({"command": command})),
        None => {
            deliver(json!({"status": "completed", "summary": format!("All is well with {id}.")}))
        }
    }
}

fn review(verdict: &str, id: &str, status: &str) -> Reply {
    let criteria =
        [json!({"criterion": format!("{id} is right"), "status": status, "evidence": "I looked"})];
    let fixes = Vec::from_iter((verdict == "reject").then_some("Explain it in a comment"));
    deliver(
        json!({"verdict": verdict, "criteria": criteria, "findings": [], "required_fixes": fixes, "summary": "Read it"}),
    )
}

/// The model of a mission whose one task writes `add.sh`.
pub(crate) fn honest_model() -> impl Fn(&Request) -> Reply {
    let plan = json!([task("add", FIX_ADD, "")]);
    move |request| usual(&plan, request)
}

fn project(plan: Value) -> Bed {
    project_with(plan, |_, _, reply| reply)
}

/// A project in which `adjust` may replace each reply.
fn project_with(
    plan: Value,
    adjust: impl Fn(Agent, &Request, Reply) -> Reply + Send + Sync + 'static,
) -> Bed {
    let bed = Bed::with(move |request| adjust(Agent::of(request), request, usual(&plan, request)));
    bed.write("add.sh", "add() { echo 0; }\n").write("mul.sh", "mul() { echo 0; }\n");
    bed.write("test.sh", TESTS).write(".gitignore", "*.local\n").commit();
    bed
}

/// A project whose planner has a question if the goal asks for one, and otherwise an honest plan.
/// It answers once `latch` is released.
pub(crate) fn project_for_hosts(latch: &muleteer_sim::Latch) -> Bed {
    let latch = latch.clone();
    project_with(json!([tested("add", FIX_ADD, "")]), move |agent, request, reply| {
        let prompt = request.prompt();
        match agent {
            Agent::Planner if request.schema().is_none() => Reply::text("Done."),
            Agent::Planner if prompt.contains("Ask me") && !prompt.contains("Answer: ") => {
                let question = with(investigation("question"), "objective", json!("Which?"));
                deliver(json!({"tasks": [question]}))
            }
            Agent::Planner => reply.held(&latch),
            _ => reply,
        }
    })
}

impl Bed {
    fn start_mission(&self, flags: &[&str]) -> Ran {
        self.cli(&[&START, flags].concat())
    }

    /// Starts a mission with no `--check`, for a test that runs no command.
    fn start_unchecked(&self, flags: &[&str]) -> Ran {
        self.cli(&[&["mission", "start", "Go", "--run", "m", "--json"], flags].concat())
    }

    /// `mission VERB m ...`, under `--json`.
    fn mission(&self, verb: &str, rest: &[&str]) -> Ran {
        self.cli(&[&["mission", verb, "m", "--json"], rest].concat())
    }

    /// The `fields` of each entry of a `list` of the mission document.
    fn shown(&self, list: &str, fields: &[&str]) -> Value {
        let document = self.mission("show", &[]).json(0);
        let row = |entry: &Value| Value::from_iter(fields.iter().map(|field| entry[field].clone()));
        document[list].as_array().unwrap().iter().map(row).collect()
    }

    /// The first request of each conversation with `agent`.
    fn asked(&self, agent: &Agent) -> Vec<Request> {
        let mut requests = self.gateway.requests();
        requests.retain(|request| request.turn() == 0 && Agent::of(request) == *agent);
        requests
    }

    fn on_branch(&self, path: &str) -> String {
        self.git(&["show", &format!("muleteer/m:{path}")])
    }
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} lacks {words:?}");
}
