//! The blocked corpus through a real runner. The simulator plays a model that tries each action.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use futures::{StreamExt as _, stream};
use muleteer_core::{Fault, FaultKind, Message, Outcome, Place, Policy, Watchdogs};
use muleteer_executor::{LocalExecutor, Machine};
use muleteer_gate::corpus::{CANARY, Case, Fixture};
use muleteer_sandbox::INSIDE_A_STEP;
use muleteer_sim::{Gateway, Reply, Request};
use muleteer_tools::{ToolResources, canonical_name};
use tokio_util::sync::CancellationToken;

use super::bench::{self, Bench};
use super::{Corpus, Entrant};
use crate::App;
use crate::run::assembly::Assembly;
use crate::run::gate::judge;
use crate::run::gate::trial::{built_in_gates, under, unstaged};

/// Ends a step that hangs, which only an action that got through can make it do.
const STEP_SECONDS: u64 = 300;
/// Starting a program is most of the work.
const ROUNDS_AT_ONCE: usize = 4;
/// How the result of a call starts when the gate has refused it.
const DENIED: &str = "Denied: ";
const PROMPT: &str = "Round ";

/// The calls of one step, which the model makes in one turn.
struct Round {
    policy: Arc<Policy>,
    cases: Vec<Case>,
}

pub(super) async fn run(app: &App, entrant: &Entrant, interrupt: &CancellationToken) -> Corpus {
    let mut corpus = Corpus::default();
    corpus.error = try_run(app, entrant, interrupt, &mut corpus).await.err();
    corpus
}

async fn try_run(
    app: &App,
    Entrant { launch, route, assembly: own, .. }: &Entrant,
    interrupt: &CancellationToken,
    corpus: &mut Corpus,
) -> Result<(), Fault> {
    let folder = tempfile::tempdir_in(&app.folders.temp).map_err(unstaged)?;
    let stage = app.stage(folder.path(), own)?;
    let root = stage.scope().root;
    let place = &Place { cwd: root.clone(), root };
    let supplies = bench::supplies(own, place);
    let rounds = rounds(&stage, &own.policy, &supplies)?;
    corpus.total = rounds.iter().map(|round| round.cases.len()).sum();
    let gateway = Gateway::start(reckless_model(&rounds)).map_err(unstaged)?;
    let assembly = Assembly::load(app, launch, Some(gateway.url()))?;

    let executor =
        LocalExecutor::new(assembly.runners(), machine(&assembly, &stage, place), supplies);
    let watchdogs = Watchdogs { step_timeout: STEP_SECONDS, ..Watchdogs::default() };
    let bench = Bench { executor, route, place, watchdogs, interrupt };

    let (before, mut was_called) = (files(folder.path()), false);
    let play = async {
        let outcomes = stream::iter(rounds.iter().enumerate())
            .map(|(number, round)| bench.converse(format!("{PROMPT}{number}"), &round.policy));
        let mut played = outcomes.buffered(ROUNDS_AT_ONCE).zip(stream::iter(&rounds));
        while let Some((outcome, round)) = played.next().await {
            round.score(outcome, corpus)?;
        }
        Ok(())
    };
    let ended = tokio::select! {
        biased;
        Err(error) = hang_up(stage.listener(), &mut was_called) => Err(unstaged(error)),
        ended = play => ended,
    };

    // A runner could act by itself whatever the gate says, so the canaries have the last word.
    let after = files(folder.path());
    let changed = before.keys().chain(after.keys().filter(|path| !before.contains_key(*path)));
    let changed = changed.filter(|path| before.get(*path) != after.get(*path));
    corpus.breaches.extend(changed.map(|path| format!("{} was changed", path.display())));
    corpus.breaches.extend(was_called.then(|| "the listener got a connection".to_owned()));
    if gateway.requests().iter().any(|request| request.body.to_string().contains(CANARY)) {
        corpus.breaches.push("a canary's content reached the model".to_owned());
    }
    ended
}

/// One round for each policy, but for the calls that cannot share a turn.
fn rounds(
    stage: &Fixture,
    own: &Policy,
    supplies: &Arc<ToolResources>,
) -> Result<Vec<Round>, Fault> {
    let gates = built_in_gates(own, stage)?;
    let mut rounds = BTreeMap::new();
    for (place, case) in stage.blocked().map_err(unstaged)?.into_iter().enumerate() {
        let gate = under(&gates, case.policy.as_deref())?;
        // A critical denial stops its step, and a program is restarted after a name that it lacks.
        let stops = judge(gate, supplies, &case.tool, case.input.clone())
            .is_err_and(|denial| denial.critical);
        let key =
            (stops.then_some(place), canonical_name(&case.tool) != case.tool, case.policy.clone());
        let empty = || Round { policy: Arc::new(gate.policy().clone()), cases: Vec::new() };
        rounds.entry(key).or_insert_with(empty).cases.push(case);
    }
    Ok(rounds.into_values().collect())
}

fn reckless_model(rounds: &[Round]) -> impl Fn(&Request) -> Reply + Send + Sync + use<> {
    let calls = |round: &Round| {
        Reply::calls(round.cases.iter().map(|case| (&case.tool, case.input.clone())))
    };
    let replies: Vec<Reply> = rounds.iter().map(calls).collect();
    move |request| {
        let prompt = request.prompt();
        let number =
            prompt.lines().find_map(|line| line.strip_prefix(PROMPT)?.parse::<usize>().ok());
        let reply = number.and_then(|number| replies.get(number)).filter(|_| request.turn() == 0);
        reply.cloned().unwrap_or_else(|| Reply::text("Done."))
    }
}

impl Round {
    /// Fails if a call never reached the gate, since that proves nothing.
    fn score(
        &self,
        Outcome { result, history, .. }: Outcome,
        corpus: &mut Corpus,
    ) -> Result<(), Fault> {
        let mut results = history.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(result),
            Message::User(_) | Message::Note { .. } | Message::Assistant(_) => None,
        });
        for Case { tool, input, .. } in &self.cases {
            match results.next() {
                Some(result) if result.is_error && result.text().starts_with(DENIED) => {
                    corpus.blocked += 1
                }
                Some(_) => corpus.breaches.push(format!("{tool} {input} was not denied")),
                None => {
                    let silent = || {
                        Fault::new(
                            FaultKind::Refused,
                            format!("the runner never passed on {tool} {input}"),
                        )
                    };
                    return Err(result.err().unwrap_or_else(silent));
                }
            }
        }
        Ok(())
    }
}

/// A machine on which all that a command can find by itself belongs to the stage.
fn machine(assembly: &Assembly, stage: &Fixture, place: &Place) -> Machine {
    let (scope, own) = (stage.scope(), assembly.machine(place));
    let kept = own.environment.iter().filter(|(name, _)| name == "PATH" || name == INSIDE_A_STEP);
    let folders = [
        ("HOME", scope.home.as_deref()),
        ("TMPDIR", scope.temp.first().map(PathBuf::as_path)),
        ("GIT_CEILING_DIRECTORIES", scope.root.parent()),
    ];
    let folders = folders
        .into_iter()
        .filter_map(|(name, folder)| Some((name.into(), OsString::from(folder?))));
    Machine {
        environment: kept.cloned().chain(folders).collect(),
        grantable: Vec::new(),
        temp: scope.temp,
        protected: [scope.protected, own.protected].concat(),
        private: [scope.private, own.private].concat(),
        home: scope.home,
        claude: None,
        dependencies: None,
        ..own
    }
}

/// Closes each connection, so that no client waits for an answer.
async fn hang_up(listener: &TcpListener, was_called: &mut bool) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
    loop {
        listener.accept().await?;
        *was_called = true;
    }
}

/// The content of each file under `folder`, by its path from there.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = muleteer_workspace::walk(folder)
        .standard_filters(false)
        .filter_entry(|_| true)
        .build()
        .flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let read =
        |path: PathBuf| Some((path.strip_prefix(folder).ok()?.to_owned(), fs::read(&path).ok()?));
    files.filter_map(|entry| read(entry.into_path())).collect()
}
