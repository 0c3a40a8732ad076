//! Random workflows, a model that fails now and then, and the account of what it was asked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use muleteer_core::Key;
use muleteer_sim::{Reply, Request};
use serde_json::{Value, json};

use crate::bed::{Bed, Live};

const SETTINGS: &str = r#"
[providers.other]
api = "openai-completions"
base_url = "GATEWAY/other"
api_key = "env:ACME_KEY"

[groups.pair]
routes = [{ model = "acme/small" }, { model = "other/backup" }]
"#;

/// How each step makes its file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    Tool,
    Command,
}

/// One workflow in one project. Each pass has a key of its own, which tells the model who asks.
pub(super) struct Workload {
    pub(super) bed: Bed,
    ledger: Arc<Mutex<Ledger>>,
    flags: Vec<String>,
    concurrency: usize,
    passes: usize,
}

#[derive(Default)]
struct Ledger {
    /// The labels of finished steps, and the first pass that knew it.
    finished: HashMap<String, usize>,
    repeated: Vec<String>,
    /// By pass, the steps between their two turns, which surely hold a slot.
    busy: HashMap<usize, HashSet<String>>,
    most_busy: usize,
    /// Each turn fails at most once, so that every fault can be survived.
    failed: HashSet<(String, usize)>,
}

/// What a run came to: its result, and its files.
pub(super) type ResultAndFiles = (Value, BTreeMap<String, String>);

impl Workload {
    /// The workflow of `seed`. With `chaos`, its replies come in any order, and some fail.
    pub(super) fn new(seed: u64, work: Work, chaos: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let script = script(&mut random);
        let concurrency = if chaos { random.usize(1..=4) } else { 16 };
        let model = if random.bool() { "#pair" } else { "acme/small" };
        let flags = format!("run w --json --run r1 --model {model} --concurrency {concurrency}");

        let ledger = Arc::new(Mutex::new(Ledger::default()));
        let (shared, random) = (ledger.clone(), Mutex::new(random));
        let bed = Bed::with(move |request| {
            let (mut ledger, mut random) = (shared.lock().unwrap(), random.lock().unwrap());
            let reply = ledger.answer(
                request,
                work,
                (chaos && random.u8(..5) == 0).then(|| random.usize(..)),
            );
            reply.after(Duration::from_millis(if chaos { random.u64(..12) } else { 0 }))
        });
        bed.settings(SETTINGS).workflow(&script);
        let flags = flags.split(' ').map(str::to_owned).collect();
        Self { bed, ledger, flags, concurrency, passes: 0 }
    }

    /// Starts the run, or continues it.
    pub(super) fn start(&mut self, more: &[&str]) -> Live {
        self.passes += 1;
        let mut command = self.bed.command(&[]);
        command
            .args(&self.flags)
            .args(more)
            .env("ACME_KEY", format!("sk-test-pass-{}", self.passes));
        self.bed.launch(&mut command)
    }

    /// Notes what has finished, once a pass is over. The journal must open, however that came about.
    pub(super) fn take_stock(&self) {
        let runs = self.bed.cli(&["status", "--json"]).json(0);
        if runs["runs"] == json!([]) {
            return;
        }
        let document = self.bed.cli(&["status", "r1", "--json"]).json(0);
        let mut ledger = self.ledger.lock().unwrap();
        for step in document["steps"].as_array().unwrap() {
            if step["status"] == "ok" || step["status"] == "reused" {
                let label = step["label"].as_str().unwrap().to_owned();
                ledger.finished.entry(label).or_insert(self.passes + 1);
            }
        }
    }

    /// Runs to the end, and checks the account.
    #[track_caller]
    pub(super) fn finish(&mut self) -> ResultAndFiles {
        let result = self.start(&["--max-steps", "1000"]).wait().json(0)["result"].take();
        let ledger = self.ledger.lock().unwrap();
        assert_eq!(ledger.repeated, [""; 0], "finished steps ran again");
        assert!(ledger.most_busy <= self.concurrency, "{} steps at once", ledger.most_busy);
        let files = fs::read_dir(self.bed.path("out")).unwrap().map(|entry| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
        });
        (result, files.collect())
    }
}

impl Ledger {
    /// Two turns: the step's file, and then an answer that depends on all of its prompt.
    fn answer(&mut self, request: &Request, work: Work, fault: Option<usize>) -> Reply {
        let prompt = request.prompt();
        let label = prompt.split(' ').next().unwrap().to_owned();
        let pass = request.key().unwrap().rsplit('-').next().unwrap().parse().unwrap();
        if self.finished.get(&label).is_some_and(|&since| since <= pass) {
            self.repeated.push(label.clone());
        }

        let digest = Key::of(json!(prompt)).as_str()[..6].to_owned();
        // A call that a kill cut off is reported as an error, and a sensible agent makes it again.
        let has_written = request.tool_results().last().is_some_and(|result| !result.is_error)
            || label.starts_with("idle");
        let reply = match work {
            _ if has_written => Reply::text(digest),
            Work::Tool => {
                Reply::call("write", json!({ "path": format!("out/{label}"), "content": digest }))
            }
            Work::Command => {
                let command = format!("mkdir -p out; printf {digest} > out/{label}; sleep 600 &");
                Reply::call("bash", json!({ "command": command }))
            }
        };

        let busy = self.busy.entry(pass).or_default();
        busy.remove(&label);
        if let Some(fault) = fault.filter(|_| self.failed.insert((label.clone(), request.turn()))) {
            return broken(reply, fault);
        }
        if !has_written {
            busy.insert(label);
            self.most_busy = self.most_busy.max(busy.len());
        }
        reply
    }
}

fn broken(reply: Reply, choice: usize) -> Reply {
    let fault = match choice % 6 {
        0 => Reply::rate_limit(),
        1 => Reply::overloaded(),
        2 => Reply::server_error(),
        3 => Reply::empty(),
        4 => reply.cut(),
        _ => reply.error_in_stream(),
    };
    fault.retry_after(0)
}

/// Sequences, fans, pipelines and branches in one another. Each passes its answer to what follows.
fn script(random: &mut Rng) -> String {
    fn part(random: &mut Rng, depth: usize) -> String {
        let kind = if depth == 0 { 4 } else { random.usize(..if depth == 3 { 3 } else { 5 }) };
        if kind == 4 {
            return "((at, given) => agent(`${at} ${given}`, { label: at }))".to_owned();
        }
        let (a, b) = (part(random, depth - 1), part(random, depth - 1));
        let body = match kind {
            0 => format!("{b}(at + 'b', await {a}(at + 'a', given))"),
            1 => format!("parallel([() => {a}(at + 'a', given), () => {b}(at + 'b', given)])"),
            2 => format!(
                "pipeline([0, 1], (n) => {a}(at + n + 'a', given), (x, n) => {b}(at + n + 'b', x))"
            ),
            _ => format!("String(await {a}(at + 'a', given)) < '8' ? {b}(at + 'b', given) : given"),
        };
        format!("(async (at, given) => {body})")
    }
    format!("return {}('s', 'start')", part(random, 3))
}
