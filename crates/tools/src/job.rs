//! What every tool implements, and what it is given to work with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use muleteer_core::{AttemptEvent, Fault, Host, Parent, Secrets, ToolOutput};
use muleteer_gate::{Action, Denial, Effect, Gate};
use muleteer_workspace::snapshots::Tracker;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::ToolResources;
use crate::arguments::Arguments;
use crate::bash::Shell;
use crate::seen::Seen;

/// An error is a text for the model: what went wrong, and what to do instead.
pub(crate) type Result<T> = std::result::Result<T, String>;

/// How many bytes of a file or a search one call shows.
pub(crate) const MAX_OUTPUT: usize = 50 << 10;

/// A row of the catalog.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    /// Claude Code's names for it, where they differ by more than case.
    pub(crate) aliases: &'static [&'static str],
    pub(crate) description: &'static str,
    pub(crate) parameters: fn() -> Value,
    /// It may change files.
    pub(crate) mutates: bool,
    pub(crate) parse: fn(Arguments<'_>, &Context) -> Result<Box<dyn Job>>,
}

/// One call, parsed and not yet run.
#[async_trait]
pub(crate) trait Job: Send + Sync {
    /// What the gate must allow.
    fn action(&self) -> Action<'_>;

    /// The path, the pattern or the command, for the user to see.
    fn subject(&self) -> &str;

    /// Does the work. Dropping the future stops it.
    async fn run(self: Box<Self>, context: Arc<Context>) -> Result<ToolOutput>;
}

/// What the jobs of one attempt share.
pub(crate) struct Context {
    pub(crate) cwd: PathBuf,
    pub(crate) gate: Gate,
    pub(crate) secrets: Secrets,
    pub(crate) seen: Seen,
    pub(crate) shell: Shell,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) supplies: Arc<ToolResources>,
    /// Absent where calls are only judged.
    pub(crate) caller: Option<Caller>,
}

/// The step whose calls these are.
pub(crate) struct Caller {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) step: Arc<Parent>,
}

/// A path that a model named.
pub(crate) struct Target {
    /// As the model wrote it.
    pub(crate) given: String,
    /// Absolute, and with its links still in it: the gate judges its name as well.
    pub(crate) named: PathBuf,
    /// Where it leads.
    pub(crate) real: PathBuf,
}

impl Context {
    /// Returns once `event` is durable. A run that is pausing still finishes the turn in hand.
    pub(crate) async fn emit(&self, event: AttemptEvent) {
        if let Some(Caller { host, .. }) = &self.caller {
            host.emit(event).await;
        }
    }

    /// Puts `action` to the gate. Its verdict on git rests on which changes are the run's.
    pub(crate) async fn decide(&self, action: Action<'_>) -> std::result::Result<Effect, Denial> {
        let effect = self.gate.decide(&action)?;
        let (Action::Run(command), Effect::Mutates) = (action, effect) else { return Ok(effect) };
        let (gate, tracker, command) =
            (self.gate.clone(), self.tracker.clone(), command.to_owned());
        let runtime = Handle::current();
        let review = tokio::task::spawn_blocking(move || {
            gate.review_git(&command, &|path| runtime.block_on(tracker.is_own_work(path)))
        });
        review.await.map_err(Denial::failed)?.map(|()| effect)
    }

    /// Records `denial`, and gives what the model is told.
    pub(crate) async fn refuse(&self, tool: &str, denial: Denial) -> String {
        let reason = self.secrets.redact(denial.to_string());
        let told = format!("Denied: {reason}.");
        self.emit(AttemptEvent::Denied { tool: tool.to_owned(), reason, grant: denial.grant })
            .await;
        told
    }

    /// Puts to the gate what a running job could not know at its start.
    pub(crate) async fn ask_again(&self, tool: &Tool, action: &Action<'_>) -> Result<()> {
        match self.gate.decide(action) {
            Ok(_) => Ok(()),
            Err(denial) => Err(self.refuse(tool.name, denial).await),
        }
    }

    /// Resolves `given` from the working directory, or from home if it starts with `~`.
    pub(crate) fn target(&self, given: &str) -> Result<Target> {
        if given.is_empty() || given.contains('\0') {
            return Err(format!(
                "{given:?} is not a path. Give one, absolute or relative to {}.",
                self.cwd.display()
            ));
        }
        let path = match Path::new(given).strip_prefix("~").ok().zip(self.shell.variable("HOME")) {
            Some((rest, home)) => Path::new(home).join(rest),
            None => self.cwd.join(given),
        };
        match muleteer_os::resolve(&path) {
            Ok(real) => Ok(Target { given: given.to_owned(), named: path, real }),
            Err(error) => Err(format!("Cannot reach {given}: {error}. Use another path.")),
        }
    }

    /// The shortest name under which the model can ask for `path` again.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.cwd).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// A fault and its hint, for the model.
pub(crate) fn advice(fault: &Fault) -> String {
    fault.hint.as_ref().map_or_else(|| fault.to_string(), |hint| format!("{fault}; {hint}"))
}

/// Runs `work` off the async threads. Its token is cancelled once nobody waits for the result.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    // Otherwise a thousand steps that read at once would start hundreds of threads.
    static THREADS: Semaphore = Semaphore::const_new(32);
    let _thread = THREADS.acquire().await;
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&abandoned)).await;
    done.unwrap_or_else(|error| {
        Err(format!("The tool failed inside Muleteer ({error}). Try another way."))
    })
}
