//! The command line. Its doc comments are the help text.

mod choices;
mod course;
mod script_args;

use clap::{Args, Parser, Subcommand};
use muleteer_config::Environment;
use muleteer_core::{Fault, FaultKind};

pub(crate) use self::choices::RouteFlags;
pub(crate) use self::choices::{ChoiceFlags, PolicyFlags};
use self::course::CourseFlags;
pub(crate) use self::script_args::ScriptArgs;
use crate::commands::{gate, routes};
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
        /// A script's path, or its name in .claude/workflows
        workflow: String,
        #[command(flatten)]
        args: ScriptArgs,
        #[command(flatten)]
        start: StartFlags,
    },
    /// Show what a workflow would do, without calling a model or writing anything
    Plan {
        /// A script's path, or its name in .claude/workflows
        workflow: String,
        /// Print a Mermaid flowchart
        #[arg(long, conflicts_with = "json")]
        mermaid: bool,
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
        #[command(flatten)]
        start: StartFlags,
    },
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
    Routes(routes::Command),
    #[command(flatten)]
    Gate(gate::Command),
    /// The background half of `--detach`. Not for users
    #[command(hide = true)]
    Adopt { run: String },
}

/// The flags of commands that make a run.
#[derive(Debug, Args)]
pub(crate) struct StartFlags {
    /// Name the run. If the project has a run of this name, continue it
    #[arg(long = "run", value_name = "ID")]
    pub(crate) name: Option<String>,
    /// Start again, instead of continuing the run that --run names
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Use a simulated model and a scratch copy of the project. Needs no key
    #[arg(long)]
    pub(crate) simulate: bool,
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
}

impl PassFlags {
    pub(crate) fn into_choices(self) -> muleteer_app::Choices {
        self.course.apply(self.choices.into_choices(self.wait))
    }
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
