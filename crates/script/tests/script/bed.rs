//! A project in a temporary folder, and an engine that answers at once.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use muleteer_config::Library;
use muleteer_core::{CallId, Fault, FaultKind, Input, Place, Reply, Request, Source, StepSpec};
use muleteer_script::{Limits, STACK_BYTES, Script, Setup, Workflow, Workflows};
use serde_json::Value;
use tempfile::TempDir;

/// Line 1 of most scripts here, so their bodies start on line 2.
pub(crate) const META: &str = "export const meta = { name: 't', description: 't' }\n";

/// What each step spends.
const TOKENS: u64 = 20;

pub(crate) struct Bed {
    folder: TempDir,
    /// Relative to the project's root.
    pub(crate) cwd: &'static str,
    pub(crate) args: Option<Value>,
    pub(crate) budget_total: Option<u64>,
    pub(crate) limits: Limits,
    pub(crate) interrupted: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) requests: Vec<Request>,
    pub(crate) end: Reply,
}

impl Bed {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            folder,
            cwd: "",
            args: None,
            budget_total: None,
            limits: Limits::default(),
            interrupted: false,
        }
    }

    /// `path` is in the project, or else starts with `~/`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        let (top, rest) = path.strip_prefix("~/").map_or(("project", path), |rest| ("home", rest));
        self.folder.path().join(top).join(rest)
    }

    pub(crate) fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn library(&self) -> Library {
        Library::new(
            &Place { root: self.path(""), cwd: self.path(self.cwd) },
            Some(self.path("~/.claude")),
        )
    }

    pub(crate) fn load(&self, path_or_name: &str) -> Result<Workflow, Fault> {
        Workflows::of(&self.library()).find(path_or_name)
    }

    /// Runs `body` as `t.js`.
    pub(crate) fn run(self, body: &str) -> Run {
        let path = format!("./{}/t.js", self.cwd);
        self.file(&path, format!("{META}{body}")).run_file("t.js")
    }

    pub(crate) fn run_file(&self, path_or_name: &str) -> Run {
        let workflow = self.load(path_or_name).unwrap();
        let Self { budget_total, limits, interrupted, .. } = *self;
        let interrupted = Box::new(move || interrupted);
        let setup = Setup {
            library: self.library(),
            args: self.args.clone(),
            budget_total,
            limits,
            interrupted,
        };
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn(|| drive(Script::new(workflow, setup).unwrap())).unwrap().join().unwrap()
    }
}

/// Settles calls in the order of a clock that only timers and `slow` steps move.
fn drive(mut script: Script) -> Run {
    let (mut requests, mut input, mut now, mut spent) =
        (Vec::new(), Input::Start, Duration::ZERO, 0);
    let mut due: VecDeque<(Duration, CallId, Reply, u64)> = VecDeque::new();
    loop {
        let advance = script.advance(input);
        for request in &advance.requests {
            let entry = match request {
                Request::Step { call, flaw: Some(flaw), .. } => (now, *call, Err(flaw.clone()), 0),
                Request::Step { call, spec, .. } => (
                    now + Duration::from_secs(spec.prompt.starts_with("slow").into()),
                    *call,
                    answer(spec),
                    TOKENS,
                ),
                Request::Timer { call, delay } => (now + *delay, *call, Ok(Value::Null), 0),
                Request::ClearTimer(call) => {
                    due.retain(|entry| entry.1 != *call);
                    continue;
                }
                _ => continue,
            };
            due.insert(due.partition_point(|other| other.0 <= entry.0), entry);
        }
        requests.extend(advance.requests);
        if let Some(end) = advance.end {
            return Run { requests, end };
        }
        let (time, call, reply, tokens) = due.pop_front().unwrap();
        (now, spent) = (time, spent + tokens);
        input = Input::Settle { call, reply, spent };
    }
}

/// An agent repeats its prompt, as JSON if it has a schema. The prompt `fail` misses its contract.
fn answer(spec: &StepSpec) -> Reply {
    match &spec.schema {
        _ if spec.prompt == "fail" => {
            Err(Fault::new(FaultKind::Contract, "no answer").hint("ask again"))
        }
        Some(_) => Ok(serde_json::from_str(&spec.prompt).unwrap()),
        None => Ok(spec.prompt.as_str().into()),
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn result(self) -> Value {
        self.end.unwrap()
    }

    #[track_caller]
    pub(crate) fn fault(self) -> Fault {
        self.end.unwrap_err()
    }

    pub(crate) fn steps(&self) -> Vec<StepSpec> {
        self.pick(
            |request| {
                if let Request::Step { spec, .. } = request { Some(*spec.clone()) } else { None }
            },
        )
    }

    pub(crate) fn swallowed(&self) -> Vec<Fault> {
        self.pick(
            |request| {
                if let Request::Swallowed(fault) = request { Some(fault.clone()) } else { None }
            },
        )
    }

    /// The log and the notices.
    pub(crate) fn lines(&self) -> Vec<&str> {
        self.pick(|request| {
            if let Request::Log(line) | Request::Notice(line) = request {
                Some(&**line)
            } else {
                None
            }
        })
    }

    fn pick<'a, T>(&'a self, pick: impl Fn(&'a Request) -> Option<T>) -> Vec<T> {
        self.requests.iter().filter_map(pick).collect()
    }
}

pub(crate) fn run(body: &str) -> Run {
    Bed::new().run(body)
}

/// Why a file with this text is not loaded.
#[track_caller]
pub(crate) fn refusal(text: impl AsRef<[u8]>) -> Fault {
    Bed::new().file("t.js", text).load("t.js").map(|workflow| workflow.meta).unwrap_err()
}
