//! A workflow whose steps each write one file, and the model that does it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muleteer_sim::{Latch, Reply, Request};
use serde_json::json;

use crate::Result;
use crate::bed::Bed;
use crate::process::Usage;

const WORKFLOW: &str = "const lane = async (first) => {
  let written = 0
  for (let n = first; n < first + DEPTH; n++) {
    if ((await agent(`Write file number <${n}>.`, { label: `file ${n}` })) === 'Written.') written++
  }
  return written
}
const lanes = Array.from({ length: LANES }, (_, n) => () => lane(n * DEPTH))
return (await parallel(lanes)).reduce((sum, written) => sum + written)
";

/// When the model answers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    AtOnce,
    After(Duration),
    /// Each turn is held until every step has asked for it.
    AllHeld,
}

pub(crate) struct Trial {
    pub(crate) bed: Bed,
    writer: Arc<Writer>,
}

impl Trial {
    /// Parallel lanes, each of `depth` steps in a row.
    pub(crate) fn new(lanes: u32, depth: u32, pace: Pace) -> Result<Self> {
        let workflow =
            WORKFLOW.replace("LANES", &lanes.to_string()).replace("DEPTH", &depth.to_string());
        let writer = Arc::new(Writer { steps: lanes * depth, pace, turns: Default::default() });
        let model = Arc::clone(&writer);
        let bed = Bed::new(&workflow, move |request, out| model.answer(request, out))?;
        Ok(Self { bed, writer })
    }

    pub(crate) fn on_muleteer(&self, concurrency: u32) -> Result<Usage> {
        let concurrency = concurrency.to_string();
        self.run(self.bed.muleteer(&["run", "bench.js", "--concurrency", &concurrency]))
    }

    /// Runs `command`, and checks that each step has written its file and has asked just twice.
    pub(crate) fn run(&self, mut command: Command) -> Result<Usage> {
        let steps = self.writer.steps;
        let usage = self.bed.measure(&mut command, steps)?;
        let is_written = |&n: &u32| {
            fs::read_to_string(file(&self.bed.out(), n)).is_ok_and(|text| text == content(n))
        };
        let written = (0..steps).filter(is_written).count();
        let requests = self.writer.turns.each_ref().map(|turn| turn.asked.load(Ordering::Relaxed));
        if written != steps as usize || requests != [steps; 2] {
            let program = command.get_program().display();
            return Err(
                format!("{program}: {written} of {steps} files, {requests:?} requests").into()
            );
        }
        Ok(usage)
    }

    /// The bodies of the two requests that step 0 made.
    pub(crate) fn requests(&self) -> [String; 2] {
        self.writer.turns.each_ref().map(|turn| turn.sample.get().cloned().unwrap_or_default())
    }
}

/// The model of every step: it writes the step's file, and then says so.
struct Writer {
    steps: u32,
    pace: Pace,
    turns: [Turn; 2],
}

#[derive(Default)]
struct Turn {
    asked: AtomicU32,
    gathered: Latch,
    sample: OnceLock<String>,
}

impl Writer {
    fn answer(&self, request: &Request, out: &Path) -> Reply {
        let (Some(number), Some(turn)) = (number_in(request), self.turns.get(request.turn()))
        else {
            return Reply::bad_request();
        };
        if number == 0 {
            turn.sample.get_or_init(|| request.body.to_string());
        }
        if turn.asked.fetch_add(1, Ordering::Relaxed) + 1 == self.steps {
            turn.gathered.release();
        }
        let (file, content) = (file(out, number), content(number));
        let reply = match request.turn() {
            0 if request.tool_names().contains(&"Write") => {
                Reply::call("Write", json!({ "file_path": file, "content": content }))
            }
            0 => Reply::call("write", json!({ "path": file, "content": content })),
            _ => Reply::text("Written."),
        };
        match self.pace {
            Pace::AtOnce => reply,
            Pace::After(delay) => reply.after(delay),
            Pace::AllHeld => reply.held(&turn.gathered),
        }
    }
}

fn number_in(request: &Request) -> Option<u32> {
    request.prompt().rsplit_once("file number <")?.1.split_once('>')?.0.parse().ok()
}

pub(crate) fn file(out: &Path, number: u32) -> PathBuf {
    out.join(format!("{number}.txt"))
}

pub(crate) fn content(number: u32) -> String {
    format!("This is file {number}.\n")
}
