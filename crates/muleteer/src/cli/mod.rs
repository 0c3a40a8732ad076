//! The command line. Its doc comments are the help text.

mod choices;
mod course;
mod operation;
mod script_args;

use clap::{Args, Parser, Subcommand, ValueEnum};
use muleteer_app::mission::Role;
use muleteer_config::Environment;
use muleteer_core::{Fault, FaultKind};

pub(crate) use self::choices::RouteFlags;
pub(crate) use self::choices::{ChoiceFlags, PolicyFlags};
use self::course::CourseFlags;
pub(crate) use self::operation::WatchFlags;
use self::operation::{OperationFlags, WorktreeFlags};
pub(crate) use self::script_args::ScriptArgs;
use crate::commands::{
    care, drill, fleet, gate, install, manual, mcp, memory, mission, parity, report, routes, stats,
    ui,
};
use crate::exit::Exit;
use crate::show::Output;

/// Runs Claude Code workflows unchanged, on any model, and never pays twice for finished work.
#[derive(Debug, Parser)]
#[command(name = "muleteer", version, max_term_width = 100, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print JSON
    #[arg(long, global = true, display_order = 900)]
    pub(crate) json: bool,
    /// Read this project's .muleteer/config.toml, for this command only
    #[arg(long, global = true, display_order = 901)]
    pub(crate) trust: bool,
}

const EXIT_CODES: &str =
    "Exit codes: 0 ok, 1 failed, 2 bad usage (nothing ran), 3 partial, 4 paused, 130 interrupted";

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a workflow
    Run {
        /// A script's path, or its name in .claude/workflows [default: the one in pi-runner/.env]
        workflow: Option<String>,
        /// Write the prompts and a status to out/ID, and call no model
        #[arg(long, conflicts_with_all = ["detach", "simulate"])]
        dry_run: bool,
        #[command(flatten)]
        args: ScriptArgs,
        #[command(flatten)]
        start: StartFlags,
    },
    /// Show what a workflow would do, without calling a model or writing anything
    Plan {
        /// A script's path, or its name in .claude/workflows [default: the one in pi-runner/.env]
        workflow: Option<String>,
        /// Print a Mermaid flowchart
        #[arg(long, conflicts_with = "json")]
        mermaid: bool,
        /// Print which step produces each file, and which read it
        #[arg(long, conflicts_with_all = ["mermaid", "full"])]
        io_map: bool,
        /// Print every step, and each prompt in full
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        args: ScriptArgs,
        #[command(flatten)]
        choices: ChoiceFlags,
    },
    /// Give one agent a task
    Task {
        /// What to do, or `-` to read that from stdin
        #[arg(required_unless_present = "program")]
        prompt: Option<String>,
        /// Use a program from the settings: its route, and its prompt before yours
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// A command that must pass afterwards. May be repeated
        #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        check: Vec<String>,
        /// Draw on the group of this name. Only an implementation may change files
        #[arg(long, value_parser = mission::role(), conflicts_with = "sequence")]
        role: Option<Role>,
        /// Whether it is one agent's job or a mission [default: linear]
        #[arg(long)]
        sequence: Option<SequenceFlag>,
        #[command(flatten)]
        start: StartFlags,
    },
    #[command(flatten)]
    Mission(mission::Command),
    /// Continue a run, paying only for what is unfinished or edited
    ///
    /// The run keeps the flags that it was started with, except for those that you give now.
    Resume {
        /// The run's name
        run: String,
        #[command(flatten)]
        pass: PassFlags,
    },
    /// Stop a run, so that it can be resumed
    Stop {
        /// The run's name
        run: String,
    },
    /// List every project's runs, or show one
    Status {
        /// The run's name
        run: Option<String>,
    },
    /// Wait in silence until a run ends, loses a step, stalls or dies
    ///
    /// It exits with the run's code, or with 1 if the run goes on after a lost step or a stall.
    Watch(WatchFlags),
    /// Show what a run did, or one step's whole conversation
    Logs {
        /// The run's name
        run: String,
        /// A step's id, as `status RUN` shows it
        step: Option<String>,
        /// Keep printing until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    #[command(flatten)]
    Ui(ui::Command),
    #[command(flatten)]
    Report(report::Command),
    #[command(flatten)]
    Stats(stats::Command),
    #[command(flatten)]
    Routes(routes::Command),
    #[command(flatten)]
    Memory(memory::Command),
    #[command(flatten)]
    Gate(gate::Command),
    /// Compare routes on one job, each in a fresh copy of the project
    ///
    /// Also tries the blocked actions through each runner, for free, and exits 1 if one gets through.
    Parity(parity::Flags),
    #[command(flatten)]
    Drill(drill::Command),
    #[command(flatten)]
    Care(care::Command),
    #[command(flatten)]
    Install(install::Command),
    #[command(flatten)]
    Mcp(mcp::Command),
    #[command(flatten)]
    Fleet(fleet::Command),
    #[command(flatten)]
    Manual(manual::Command),
    /// The background half of `--detach`. Not for users
    #[command(hide = true)]
    Adopt { run: String, project: std::path::PathBuf },
}

/// The flags of commands that make a run.
#[derive(Debug, Args)]
pub(crate) struct StartFlags {
    /// Name the run. If the project has a run of this name, continue it
    #[arg(long = "run", aliases = ["id", "lesson"], value_name = "ID")]
    pub(crate) name: Option<String>,
    /// Start again, instead of continuing the run that --run names
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Use a simulated model and a scratch copy of the project. Needs no key
    #[arg(long)]
    pub(crate) simulate: bool,
    #[command(flatten)]
    pub(crate) worktree: WorktreeFlags,
    #[command(flatten)]
    pub(crate) pass: PassFlags,
}

/// The flags of commands that start steps.
#[derive(Debug, Args)]
pub(crate) struct PassFlags {
    /// Run in the background, and print the run's name
    #[arg(long)]
    pub(crate) detach: bool,
    /// When only spent quota is left, sleep until it returns instead of pausing
    #[arg(long)]
    pub(crate) wait: bool,
    #[command(flatten)]
    choices: ChoiceFlags,
    #[command(flatten)]
    course: CourseFlags,
    #[command(flatten)]
    operation: OperationFlags,
}

impl PassFlags {
    /// `warn` hears of each flag that has no effect.
    pub(crate) fn into_choices(self, warn: impl Fn(&str)) -> muleteer_app::Choices {
        let mut choices = self.course.apply(self.choices.into_choices(self.wait));
        self.operation.apply(&mut choices.operation, warn);
        choices
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum SequenceFlag {
    /// Give it to one agent
    Linear,
    /// Make it a mission
    Orchestrator,
    /// Let Smart Routing decide, or ask you
    Auto,
}

/// Prints help, the version, or what is wrong with the command line.
pub(crate) fn explain(error: &clap::Error, environment: &Environment) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Ok;
    }
    if std::env::args_os().any(|argument| argument == "--json") {
        let text = error.render().to_string();
        let problem = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let message = problem.split_whitespace().collect::<Vec<_>>().join(" ");
        Output::new(environment, true)
            .error_document(&Fault::new(FaultKind::Usage, message).hint("see `muleteer --help`"));
    }
    Exit::Refused
}
