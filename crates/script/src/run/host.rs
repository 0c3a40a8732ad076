//! What a running script has asked for, and what it waits for. Nothing here calls QuickJS.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muleteer_core::{Advance, CallId, Fault, FaultKind, Request};
use serde_json::Value;

use super::blame::{Trace, blame};
use super::guard::{Guard, MAX_IDLE_WAITS, MAX_REQUESTS, Stop};
use super::json::{self, Stringified};
use super::step::{Ask, Draft};
use crate::agents::Agents;
use crate::load::Program;
use crate::plugin::Plugin;
use crate::{Library, Workflow};

/// A longer line of the log is cut.
const MAX_LINE_BYTES: usize = 64 << 10;

/// How many of its last requests are still shown when a script is stopped.
const LAST_WORDS: usize = 100;

/// A fault as the script sees it: the message of an `Error`, and a number that leads back to it.
pub(super) struct Failure {
    pub(super) id: usize,
    pub(super) message: String,
}

/// An exception, as the hooks describe it.
pub(super) struct Thrown {
    pub(super) message: String,
    pub(super) stack: String,
    /// The [`Failure`] that it was made from.
    pub(super) failure: Option<usize>,
}

/// How a script names another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Reference {
    Name(String),
    Path(String),
}

struct Loaded {
    workflow: Workflow,
    plugin: Option<Plugin>,
}

#[derive(Clone, Copy)]
enum Wait {
    Step,
    /// A timer or a step that cannot run, and how many such waits led to it.
    Idle(u32),
}

pub(super) struct Host {
    guard: Rc<Guard>,
    library: Library,
    agents: Agents,
    /// The hooks know a script by its index. The first is the one that the user ran.
    scripts: Vec<Loaded>,
    /// Kept for one advance only, since an agent may rewrite a script.
    found: HashMap<Reference, usize>,
    faults: Vec<Fault>,
    noticed: HashSet<String>,
    calls: u32,
    waits: HashMap<CallId, Wait>,
    running_steps: usize,
    idle_waits: u32,
    advance: Advance,
    advance_bytes: usize,
    /// Where the script was when it was stopped.
    halt_stack: String,
}

impl Host {
    pub(super) fn new(workflow: Workflow, library: Library, guard: Rc<Guard>) -> Self {
        Self {
            guard,
            agents: Agents::new(library.clone()),
            library,
            scripts: vec![Loaded { plugin: Plugin::holding(&workflow.path), workflow }],
            found: HashMap::new(),
            faults: Vec::new(),
            noticed: HashSet::new(),
            calls: 0,
            waits: HashMap::new(),
            running_steps: 0,
            idle_waits: 0,
            advance: Advance::default(),
            advance_bytes: 0,
            halt_stack: String::new(),
        }
    }

    pub(super) fn program(&self, script: usize) -> &Arc<Program> {
        &self.scripts[script].workflow.program
    }

    /// Asks for a step on behalf of the `agent()` call that `stack` leads to.
    pub(super) fn step(&mut self, script: usize, ask: Ask, stack: &str) -> CallId {
        let bytes = ask.bytes();
        let Draft { spec, flaw, doubts } =
            ask.draft(&mut self.agents, self.scripts[script].plugin.as_ref());
        for doubt in doubts {
            self.notice(doubt);
        }
        let flaw = flaw.map(|flaw| self.located(flaw, stack));
        let call = self.wait(if flaw.is_some() { Wait::Idle(self.idle_waits) } else { Wait::Step });
        self.request(Request::Step { call, spec: Box::new(spec), flaw }, bytes);
        self.note_halt(stack);
        call
    }

    pub(super) fn timer(&mut self, delay: Duration, stack: &str) -> CallId {
        let call = self.wait(Wait::Idle(self.idle_waits));
        self.request(Request::Timer { call, delay }, 0);
        self.note_halt(stack);
        call
    }

    pub(super) fn clear_timer(&mut self, call: CallId) {
        self.waits.remove(&call);
        self.request(Request::ClearTimer(call), 0);
    }

    /// Shows a line as a [`Request::Log`] or a [`Request::Phase`].
    pub(super) fn show(&mut self, request: fn(String) -> Request, line: String) {
        let line = shortened(line);
        let bytes = line.len();
        self.request(request(line), bytes);
    }

    fn notice(&mut self, text: String) {
        if self.noticed.insert(text.clone()) {
            self.show(Request::Notice, text);
        }
    }

    pub(super) fn swallow(&mut self, thrown: Thrown) {
        let fault = self.fault_of(thrown);
        let bytes = fault.message.len();
        self.request(Request::Swallowed(fault), bytes);
    }

    pub(super) fn timer_threw(&mut self, thrown: Thrown) {
        let fault = self.fault_of(thrown);
        self.notice(format!("{fault} (thrown in a timer's callback, where nothing can catch it)"));
    }

    /// Loads the script that the first one's `workflow()` call names, and gives its index.
    pub(super) fn find_workflow(&mut self, reference: Reference) -> Result<usize, Fault> {
        if let Some(&script) = self.found.get(&reference) {
            return Ok(script);
        }
        let caller = &self.scripts[0];
        let workflow = match &reference {
            Reference::Name(name) => self.library.find(name, caller.plugin.as_ref())?,
            Reference::Path(path) => {
                let (from_cwd, from_caller) =
                    (self.library.place.cwd.join(path), caller.workflow.path.with_file_name(path));
                self.library.load(if !from_cwd.exists() && from_caller.exists() {
                    &from_caller
                } else {
                    &from_cwd
                })?
            }
        };
        let is_same = |it: &Loaded| {
            it.workflow.path == workflow.path && it.workflow.program.code == workflow.program.code
        };
        let script = self.scripts.iter().position(is_same).unwrap_or_else(|| {
            self.scripts.push(Loaded { plugin: Plugin::holding(&workflow.path), workflow });
            self.scripts.len() - 1
        });
        self.found.insert(reference, script);
        Ok(script)
    }

    /// Keeps `fault`, so that its kind and hint survive a trip through the script.
    pub(super) fn keep(&mut self, fault: Fault) -> Failure {
        let failure = Failure { id: self.faults.len(), message: json::inert(&fault.message) };
        self.faults.push(fault);
        failure
    }

    pub(super) fn finish(&mut self, result: Stringified) {
        let program = self.program(0);
        let end = json::read(result).map_err(|problem| {
            let fault = Fault::new(FaultKind::Script, format!("the script's result {problem}"))
                .hint("return plain data: text, numbers, arrays and objects");
            blame(
                fault,
                program.outline.only_return().map(|offset| program.listing.location(offset)),
                program,
            )
        });
        self.end(end);
    }

    pub(super) fn fail(&mut self, thrown: Thrown) {
        let fault = self.fault_of(thrown);
        self.end(Err(fault));
    }

    /// Offers `stack` as the place at which the script was stopped, if it was.
    pub(super) fn note_halt(&mut self, stack: &str) {
        if self.guard.is_stopped()
            && self.halt_stack.is_empty()
            && self.trace(stack).innermost().is_some()
        {
            stack.clone_into(&mut self.halt_stack);
        }
    }

    /// Ends the wait for `call`. False if there was none, as for a timer that has been cleared.
    pub(super) fn settle(&mut self, call: CallId) -> bool {
        let Some(wait) = self.waits.remove(&call) else { return false };
        self.idle_waits = match wait {
            Wait::Idle(earlier) if self.running_steps == 0 => earlier + 1,
            Wait::Idle(_) => 0,
            Wait::Step => {
                self.running_steps -= 1;
                0
            }
        };
        true
    }

    /// All that happened since the last call.
    pub(super) fn take_advance(&mut self) -> Advance {
        let mut advance = mem::take(&mut self.advance);
        self.advance_bytes = 0;
        self.found.clear();
        if let Some(fault) = self.guard.fault() {
            advance
                .requests
                .retain(|request| matches!(request, Request::Log(_) | Request::Notice(_)));
            advance.requests.drain(..advance.requests.len().saturating_sub(LAST_WORDS));
            advance.end = Some(Err(self.halted(fault)));
        } else if advance.end.is_none() && self.waits.is_empty() {
            let message = "the script waits for a promise that can never settle: no step or timer is left to end";
            let fault = Fault::new(FaultKind::Script, message)
                .hint("look for a `new Promise` that is never resolved, or for promises that wait for each other");
            advance.end = Some(Err(blame(fault, None, self.program(0))));
        }
        advance
    }

    fn halted(&self, fault: Fault) -> Fault {
        let trace = self.trace(&self.halt_stack);
        match self.guard.reason() {
            Some(Stop::Cancelled) => fault,
            Some(Stop::Busy) => blame(fault, trace.endless_loop(), self.program(0)),
            _ => blame(fault, trace.innermost(), self.program(0)),
        }
    }

    fn wait(&mut self, wait: Wait) -> CallId {
        match wait {
            Wait::Step => self.running_steps += 1,
            Wait::Idle(MAX_IDLE_WAITS..) => self.guard.stop(Stop::Idle),
            Wait::Idle(_) => {}
        }
        self.calls += 1;
        self.waits.insert(CallId(self.calls), wait);
        CallId(self.calls)
    }

    fn request(&mut self, request: Request, bytes: usize) {
        self.advance_bytes += bytes;
        if self.advance.requests.len() == MAX_REQUESTS
            || self.advance_bytes > self.guard.limits.memory_bytes
        {
            self.guard.stop(Stop::Flood);
        }
        if !self.guard.is_stopped() {
            self.advance.requests.push(request);
        }
    }

    fn end(&mut self, end: Result<Value, Fault>) {
        self.guard.stop(Stop::Ended);
        self.advance.end = Some(end);
    }

    fn fault_of(&mut self, thrown: Thrown) -> Fault {
        self.note_halt(&thrown.stack);
        let kept = thrown.failure.and_then(|id| self.faults.get(id)).cloned();
        self.located(
            kept.unwrap_or_else(|| Fault::new(FaultKind::Script, shortened(thrown.message))),
            &thrown.stack,
        )
    }

    fn located(&self, fault: Fault, stack: &str) -> Fault {
        blame(fault, self.trace(stack).innermost(), self.program(0))
    }

    fn trace(&self, stack: &str) -> Trace<'_> {
        Trace::new(stack, self.scripts.iter().map(|script| &*script.workflow.program))
    }
}

fn shortened(line: String) -> String {
    match line.len() > MAX_LINE_BYTES {
        true => format!(
            "{}… (cut from {} bytes)",
            &line[..line.floor_char_boundary(MAX_LINE_BYTES)],
            line.len()
        ),
        false => line,
    }
}
