//! Follows one process from turn to turn, and believes only what it has shown.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use muleteer_core::{Block, Fault, FaultKind, Model, Tokens, ToolResult, ToolSpec, Turn};
use muleteer_wire::Request;
use tokio::sync::oneshot;

use super::process::{Exit, ProgramProcess};
use super::server::{Server, Visit};
use super::{Event, Reader, Report, Said};

/// Why a process gave no turn.
pub(super) enum Mishap {
    Reported(Report),
    Died {
        started: bool,
        status: String,
        stderr: String,
    },
    /// It went on without the tool server.
    Unserved,
    /// It offered the model this tool of its own.
    OwnTool(String),
    Silent,
    /// The listener ended the reply.
    Stopped(Fault),
}

pub(super) struct Exchange {
    process: ProgramProcess,
    server: Server,
    reader: Box<dyn Reader>,
    tools: HashSet<String>,
    /// It has fetched the tools.
    started: bool,
    /// The provider's last status and headers, where the program tells them.
    response: Option<(u16, Vec<(String, String)>)>,
    /// What the turn in hand used, once it is whole.
    used: Option<Tokens>,
    /// The calls that it cannot go on without.
    awaited: Vec<String>,
    /// Its requests for results that are not there yet.
    asked: HashMap<String, oneshot::Sender<ToolResult>>,
    /// Results that it has not asked for yet.
    owed: HashMap<String, ToolResult>,
    /// Results that it was sent, and has not acknowledged.
    sent: HashSet<String>,
}

impl Exchange {
    pub(super) fn new(
        process: ProgramProcess,
        server: Server,
        reader: Box<dyn Reader>,
        tools: &[ToolSpec],
    ) -> Self {
        Self {
            process,
            server,
            reader,
            tools: tools.iter().map(|tool| tool.name.clone()).collect(),
            started: false,
            response: None,
            used: None,
            awaited: Vec::new(),
            asked: HashMap::new(),
            owed: HashMap::new(),
            sent: HashSet::new(),
        }
    }

    /// The model's next turn. One with calls counts once the program asks for a result, and one
    /// without once the program has given its final event.
    pub(super) async fn turn(
        &mut self,
        model: &Model,
        request: Request<'_>,
        patience: Duration,
    ) -> Result<Turn, Mishap> {
        self.used = None;
        let Said { blocks, tokens, truncated } = loop {
            match self.within(patience).await? {
                Event::Turn(said) => break said,
                Event::Settled => return Err(empty()),
                Event::Piece(words) => request.hear(&words).map_err(Mishap::Stopped)?,
                _ => request.hear("").map_err(Mishap::Stopped)?,
            }
        };
        self.used = Some(tokens);
        if !self.started {
            return Err(Mishap::Unserved);
        }
        let mut turn = Turn { model: model.name(), blocks, truncated };
        if truncated && matches!(turn.blocks.last(), Some(Block::Call(_))) {
            turn.blocks.pop();
        }
        // The program would deal with such a turn in its own way, so it is not left to.
        let renamed = make_ids_unique(&mut turn);
        let is_odd = turn
            .calls()
            .any(|call| !self.tools.contains(&call.name) || !call.arguments.is_object());
        if truncated || renamed || is_odd {
            return Ok(turn);
        }

        self.awaited = turn.calls().map(|call| call.id.clone()).collect();
        if self.awaited.is_empty() && turn.text().trim().is_empty() {
            return Err(empty());
        }
        while !self.awaited.iter().any(|id| self.asked.contains_key(id)) {
            match self.within(patience).await? {
                Event::Settled | Event::Turn(_) if self.is_waiting() => {
                    return Err(Mishap::Unserved);
                }
                Event::Settled => break,
                // It went on unasked, which must still be paid for.
                Event::Turn(more) => {
                    *self.used.get_or_insert_default() += more.tokens;
                    break;
                }
                _ => {}
            }
        }
        Ok(turn)
    }

    /// What the last turn used, whether or not it came to anything.
    pub(super) fn used(&self) -> Tokens {
        self.used.unwrap_or_else(|| self.reader.unfinished())
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Lets it go on, if these are the `results` that it waits for.
    pub(super) fn answer(&mut self, results: Vec<ToolResult>) -> bool {
        let fits = results.iter().map(|result| &result.call).eq(&self.awaited);
        if fits {
            self.awaited.clear();
            self.owed = results.into_iter().map(|result| (result.call.clone(), result)).collect();
            self.deliver();
        }
        fits
    }

    /// Returns if it stops waiting for its results.
    pub(super) async fn gives_up(&mut self) {
        while let Ok(Event::Progress | Event::Piece(_)) = self.next().await {}
    }

    pub(super) async fn end(self) {
        self.process.kill().await;
    }

    async fn within(&mut self, patience: Duration) -> Result<Event, Mishap> {
        tokio::time::timeout(patience, self.next()).await.map_err(|_| Mishap::Silent)?
    }

    /// The next sign of life.
    async fn next(&mut self) -> Result<Event, Mishap> {
        loop {
            let line = tokio::select! {
                // A program waits for the server's answer, so a visit comes before the lines that follow from it.
                biased;
                Some(visit) = self.server.visits.recv() => {
                    self.receive(visit);
                    return Ok(Event::Progress);
                }
                line = self.process.next_line() => line,
            };
            let Some(line) = line else {
                let Exit { status, stderr } = self.process.exit().await;
                return Err(Mishap::Died { started: self.started, status, stderr });
            };
            if let Some(event) = self.reader.read(&line) {
                return self.vet(event);
            }
        }
    }

    fn vet(&mut self, event: Event) -> Result<Event, Mishap> {
        match event {
            Event::Offered(names) => match names.iter().find(|name| !self.tools.contains(*name)) {
                Some(own) => Err(Mishap::OwnTool(own.clone())),
                None if names.len() < self.tools.len() => Err(Mishap::Unserved),
                None => Ok(Event::Progress),
            },
            Event::Answered(id) if self.sent.remove(&id) => Ok(Event::Progress),
            Event::Answered(_) => Err(Mishap::Unserved),
            Event::Failed(mut report) => {
                if let Some((status, headers)) = self.response.take() {
                    (report.status, report.headers) = (report.status.or(Some(status)), headers);
                }
                Err(Mishap::Reported(report))
            }
            Event::Progress | Event::Piece(_) | Event::Turn(_) | Event::Settled => Ok(event),
        }
    }

    fn receive(&mut self, visit: Visit) {
        match visit {
            Visit::Listed => self.started = true,
            Visit::Responded(status, headers) => self.response = Some((status, headers)),
            Visit::Asked(id, reply) => {
                self.asked.insert(id, reply);
                self.deliver();
            }
        }
    }

    fn deliver(&mut self) {
        for (id, reply) in
            self.asked.extract_if(|id, _| self.owed.contains_key(id)).collect::<Vec<_>>()
        {
            let _ = self.owed.remove(&id).map(|result| reply.send(result));
            self.sent.insert(id);
        }
    }
}

fn empty() -> Mishap {
    Mishap::Reported(Report::of(FaultKind::EmptyReply, "the reply was empty"))
}

/// Says whether any id had to change.
fn make_ids_unique(turn: &mut Turn) -> bool {
    let (mut seen, mut changed) = (HashSet::new(), false);
    for (place, block) in turn.blocks.iter_mut().enumerate() {
        let Block::Call(call) = block else { continue };
        while call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id += &format!("_{place}");
            changed = true;
        }
    }
    changed
}
