//! One run of the workflow, in a sealed folder, against a gateway in this process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use muleteer_sim::{Gateway, Latch, Reply, Request, workflow_host};
use serde_json::json;

use crate::Result;
use crate::process::{self, Usage};

const WORKFLOW: &str = "export const meta = { name: 'bench', description: 'Writes a file in each step' }
const steps = Array.from({ length: STEPS }, (_, n) => () => agent(`Write file number <${n}>.`, { label: `file ${n}` }))
return (await parallel(steps)).filter((answer) => answer === 'Written.').length
";

const MODEL: &str = "claude-sonnet-5-5";
const CLAUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/bin/claude");

#[derive(Clone, Copy)]
pub(crate) enum Contender {
    Muleteer { concurrency: u32 },
    ClaudeCode,
}

/// When the model answers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    AtOnce,
    /// Each turn is held until every step has asked for it.
    AllHeld,
}

pub(crate) struct Measured {
    pub(crate) usage: Usage,
    /// The size in bytes of the first request that a step made.
    pub(crate) first_request: usize,
}

/// Runs so many steps, and checks that each one wrote its file and answered.
pub(crate) fn run(contender: Contender, steps: u32, pace: Pace) -> Result<Measured> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    let (project, script) = (root.join("project"), root.join("project/bench.js"));
    for folder in ["project/out", "home", "tmp"] {
        fs::create_dir_all(root.join(folder))?;
    }
    fs::write(&script, WORKFLOW.replace("STEPS", &steps.to_string()))?;
    sealed("git", &root).args(["init", "--quiet"]).output()?;

    let writer = Arc::new(Writer::new(project.join("out"), steps, pace));
    let model = Arc::clone(&writer);
    let host = workflow_host(script.display().to_string(), move |request| model.answer(request));
    let gateway = Gateway::start_unrecorded(host)?;

    let mut command = contender.command(&root);
    command.env("ANTHROPIC_BASE_URL", gateway.url()).env("ANTHROPIC_API_KEY", "sk-benchmark");
    command.stdout(File::create(root.join("stdout"))?).stderr(File::create(root.join("stderr"))?);
    let usage = process::measure(&mut command)?;

    let printed = fs::read_to_string(root.join("stdout"))?;
    let written = (0..steps)
        .filter(|&n| fs::read_to_string(writer.file(n)).is_ok_and(|text| text == content(n)))
        .count();
    let requests = writer.turns.each_ref().map(|turn| turn.asked.load(Ordering::Relaxed));
    let answered = printed.lines().last() == Some(&steps.to_string());
    if !(usage.status.success() && answered && written == steps as usize && requests == [steps; 2])
    {
        eprintln!("{}{printed}", fs::read_to_string(root.join("stderr"))?);
        let counts = format!("{written} of {steps} files, {requests:?} requests");
        return Err(
            format!("{}: {}, {counts}", command.get_program().display(), usage.status).into()
        );
    }
    Ok(Measured { usage, first_request: writer.first_request.get().copied().unwrap_or_default() })
}

impl Contender {
    fn command(self, root: &Path) -> Command {
        match self {
            Self::Muleteer { concurrency } => {
                let mut command = sealed(env!("CARGO_BIN_EXE_muleteer"), root);
                command.args(["run", "bench.js", "--model", &format!("anthropic/{MODEL}")]);
                command.args(["--concurrency", &concurrency.to_string()]);
                command
            }
            Self::ClaudeCode => {
                let mut command = sealed(CLAUDE, root);
                command.args(["-p", "Run the workflow.", "--model", MODEL]);
                command.args(["--setting-sources", "", "--strict-mcp-config"]);
                command.args(["--permission-mode", "dontAsk", "--allowedTools", "Workflow,Write"]);
                command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
                command.env("DISABLE_AUTOUPDATER", "1").env("CLAUDE_CODE_MAX_RETRIES", "0");
                command
            }
        }
    }
}

/// `program`, in the project, with nothing of this machine's environment but its `PATH`.
fn sealed(program: &str, root: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root.join("project")).stdin(Stdio::null()).env_clear();
    command
        .env("PATH", env!("PATH"))
        .env("HOME", root.join("home"))
        .env("TMPDIR", root.join("tmp"));
    command
}

/// The model of every step: it writes the step's file, and then says so.
struct Writer {
    folder: PathBuf,
    steps: u32,
    pace: Pace,
    turns: [Turn; 2],
    first_request: OnceLock<usize>,
}

#[derive(Default)]
struct Turn {
    asked: AtomicU32,
    gathered: Latch,
}

impl Writer {
    fn new(folder: PathBuf, steps: u32, pace: Pace) -> Self {
        Self { folder, steps, pace, turns: Default::default(), first_request: OnceLock::new() }
    }

    fn file(&self, number: u32) -> PathBuf {
        self.folder.join(format!("{number}.txt"))
    }

    fn answer(&self, request: &Request) -> Reply {
        let (Some(number), Some(turn)) = (number_in(request), self.turns.get(request.turn()))
        else {
            return Reply::bad_request();
        };
        self.first_request.get_or_init(|| request.size);
        if turn.asked.fetch_add(1, Ordering::Relaxed) + 1 == self.steps || self.pace == Pace::AtOnce
        {
            turn.gathered.release();
        }
        let (file, content) = (self.file(number), content(number));
        let reply = match request.turn() {
            0 if request.tool_names().contains(&"Write") => {
                Reply::call("Write", json!({ "file_path": file, "content": content }))
            }
            0 => Reply::call("write", json!({ "path": file, "content": content })),
            _ => Reply::text("Written."),
        };
        reply.held(&turn.gathered)
    }
}

fn number_in(request: &Request) -> Option<u32> {
    request.prompt().rsplit_once("file number <")?.1.split_once('>')?.0.parse().ok()
}

fn content(number: u32) -> String {
    format!("This is file {number}.\n")
}
