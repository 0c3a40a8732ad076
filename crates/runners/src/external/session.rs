//! The processes that speak for one conversation, one after another.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::time::Duration;

use muleteer_core::{Fault, FaultKind, Message, Model, Tokens, Usage};
use muleteer_wire::{Completion, Failure, Request};
use tokio::process::Command;
use tokio::sync::SemaphorePermit;

use super::exchange::{Exchange, Mishap};
use super::process::ProgramProcess;
use super::server::Server;
use super::{Launch, Machine, Program, TOKEN_VARIABLE, history};
use crate::dialogue::TurnSource;

/// A tool that ends sooner than this is not worth starting a program again for.
const LONG_CALL: Duration = Duration::from_secs(3);
/// pi starts sooner when Node has kept what it compiled.
const NODE_CACHE: &str = "NODE_COMPILE_CACHE";
const LOOPBACK: &str = "127.0.0.1,localhost,::1";

pub(super) struct Session<'a> {
    program: &'static dyn Program,
    machine: &'a Machine,
    cwd: &'a Path,
    signs_in: bool,
    live: Option<Live<'a>>,
}

/// A process that waits for the results of its last turn.
struct Live<'a> {
    exchange: Exchange,
    /// How many messages it knows, that turn included.
    known: usize,
    _seat: Option<SemaphorePermit<'a>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        program: &'static dyn Program,
        machine: &'a Machine,
        cwd: &'a Path,
        signs_in: bool,
    ) -> Self {
        Self { program, machine, cwd, signs_in, live: None }
    }

    /// Returns once no process is left.
    pub(super) async fn stop(&mut self) {
        if let Some(live) = self.live.take() {
            live.exchange.end().await;
        }
    }

    /// The process that is waiting, if `request` adds only the results that it waits for. Otherwise a new one.
    async fn engage(&mut self, model: &Model, request: Request<'_>) -> Result<Live<'a>, Fault> {
        let resumes = |live: &mut Live<'_>| {
            let news = request.messages.get(live.known..).unwrap_or_default();
            let results = news.iter().map(|message| match message {
                Message::Tool(result) => Some(result.clone()),
                Message::User(_) | Message::Note { .. } | Message::Assistant(_) => None,
            });
            results.collect::<Option<_>>().is_some_and(|results| live.exchange.answer(results))
        };
        if let Some(live) = self.live.take_if(resumes) {
            return Ok(live);
        }
        self.stop().await;

        let package = self.program.package();
        let path = package.locate(self.machine)?;
        let mut seat = std::pin::pin!(self.machine.seats.take());
        let seat = loop {
            tokio::select! {
                seat = &mut seat => break seat,
                // Waiting for memory is no stall.
                () = tokio::time::sleep(Duration::from_millis(500)) => request.hear("")?,
            }
        };
        let exchange = self.start(&path, model, request).await.map_err(|error| {
            let folder = self.machine.folder.display();
            Fault::new(FaultKind::Workspace, format!("cannot start {}: {error}", path.display()))
                .hint(format!("check that it runs, and that {folder} can be written"))
        })?;
        Ok(Live { exchange, known: 0, _seat: seat })
    }

    async fn start(
        &self,
        path: &Path,
        model: &Model,
        request: Request<'_>,
    ) -> io::Result<Exchange> {
        let Machine { environment, folder, .. } = self.machine;
        let server = Server::start(request.tools).await?;

        let mut command = Command::new(path);
        command.env_clear().envs(self.machine.plain_environment());
        command.env(TOKEN_VARIABLE, &server.token);
        if environment.path(NODE_CACHE).is_none() {
            command.env(NODE_CACHE, folder.join("node-cache"));
        }
        let unproxied = environment.get("no_proxy").or(environment.get("NO_PROXY"));
        let unproxied = match unproxied {
            Some("*") => "*".to_owned(),
            Some(hosts) => format!("{hosts},{LOOPBACK}"),
            None => LOOPBACK.to_owned(),
        };
        command.env("NO_PROXY", &unproxied).env("no_proxy", &unproxied);

        let process = ProgramProcess::start(command, folder, |folder, command| {
            let launch = Launch {
                model,
                signs_in: self.signs_in,
                request: Request { messages: &history::fit(request.messages), ..request },
                cwd: self.cwd,
                folder,
                server: &server.url,
                environment,
            };
            self.program.prepare(&launch, command.env("TMPDIR", folder))
        })?;
        Ok(Exchange::new(process, server, self.program.reader(), request.tools))
    }

    fn fault(&self, mishap: Mishap, model: &Model) -> Fault {
        let package = self.program.package();
        match mishap {
            Mishap::Reported(report) => report.fault(package, model, self.signs_in),
            Mishap::Died { started, status, stderr } => {
                package.died(model, started, &status, &stderr)
            }
            Mishap::Unserved => {
                package.broken(FaultKind::Refused, "could not reach Muleteer's tools on loopback")
            }
            Mishap::OwnTool(name) => package.broken(
                FaultKind::Refused,
                &format!("offered `{name}`, a tool that Muleteer does not gate"),
            ),
            Mishap::Stopped(fault) => fault,
            Mishap::Silent => {
                let (title, limit) = (package.title, self.machine.idle_timeout);
                let message =
                    format!("{title} made no progress with {} for {limit:?}", model.name());
                Fault::new(FaultKind::Timeout, message)
                    .hint("check that the provider is up, then resume the run")
            }
        }
    }
}

impl TurnSource for Session<'_> {
    async fn speak(&mut self, model: &Model, request: Request<'_>) -> Result<Completion, Failure> {
        let engaged = self.engage(model, request).await;
        let mut live = engaged.map_err(|fault| Failure { fault, usage: Usage::default() })?;
        let heard = live.exchange.turn(model, request, self.machine.idle_timeout).await;
        let usage = priced(live.exchange.used(), model);
        if heard.is_ok() && live.exchange.is_waiting() {
            self.live = Some(Live { known: request.messages.len() + 1, ..live });
        } else {
            live.exchange.end().await;
        }
        match heard {
            Ok(turn) => Ok(Completion { turn, usage }),
            Err(mishap) => Err(Failure { fault: self.fault(mishap, model), usage }),
        }
    }

    async fn stand_by(&mut self) -> Infallible {
        if let Some(live) = &mut self.live {
            let seat_is_needed = async {
                tokio::time::sleep(LONG_CALL).await;
                self.machine.seats.gridlock().await;
            };
            tokio::select! {
                () = live.exchange.gives_up() => {}
                () = seat_is_needed => {}
            }
            self.stop().await;
        }
        std::future::pending().await
    }
}

fn priced(tokens: Tokens, model: &Model) -> Usage {
    Usage { tokens, cost: model.price.filter(|_| tokens.total() > 0).map(|price| price.of(tokens)) }
}
