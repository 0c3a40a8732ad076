//! The command line. Its doc comments are the help text.
//!
//! Flags that several commands share are in this folder, and the others are beside their command.

mod choices;
mod course;
mod fleet;
pub(crate) mod help;
mod mistake;
mod operation;
mod script_args;
mod start;
pub(crate) mod values;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use clap::{Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use muleteer_app::run::mission::Role;

pub(crate) use self::choices::{ChoiceFlags, PolicyFlags, RouteFlags};
pub(crate) use self::mistake::explain;
pub(crate) use self::script_args::ScriptArgs;
pub(crate) use self::start::{PassFlags, StartFlags};
use self::values::one_of;
use crate::commands::{
    backup, changes, drill, gate, groups, health, install, mcp, memory, mission, models, parity,
    plan, prune, recommend, report, route, stats, trust, ui, watch, worker,
};

/// Runs Claude Code workflows unchanged, on any model, and never pays twice for finished work.
#[derive(Debug, Parser)]
#[command(name = "muleteer", version, max_term_width = HELP_WIDTH, after_help = AFTER_HELP)]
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

/// Reads this process's arguments. As in clap, a request for help is an error.
pub(crate) fn parse() -> Result<Cli, clap::Error> {
    // The grouped help is laid out only when it may be shown.
    Cli::try_parse().map_err(|error| help::command().try_get_matches().err().unwrap_or(error))
}

const HELP_WIDTH: usize = 100;
const AFTER_HELP: &str = "\
To try it with no key: `muleteer task \"Say hello\" --simulate`. `muleteer doctor` checks your setup.

Exit codes: 0 ok, 1 failed, 2 bad usage (nothing ran), 3 partial, 4 paused, 130 interrupted";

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
    Plan(plan::Flags),
    /// Give one agent a task
    Task {
        /// What to do, or `-` to read that from stdin
        #[arg(required_unless_present = "program")]
        prompt: Option<String>,
        /// Use a program from the settings: its route, and its prompt before yours
        #[arg(long, value_name = "NAME")]
        program: Option<String>,
        /// A command that must pass afterwards. May be repeated
        #[arg(long, value_name = "COMMAND", value_parser = NonEmpty::new())]
        check: Vec<String>,
        /// Draw on the group of this name. Only an implementation may change files
        #[arg(long, value_parser = one_of(Role::ALL, Role::name), conflicts_with = "sequence")]
        role: Option<Role>,
        /// Whether it is one agent's job or a mission [default: linear]
        #[arg(long)]
        sequence: Option<SequenceFlag>,
        #[command(flatten)]
        start: StartFlags,
    },
    /// Take a goal to verified work on a branch
    #[command(subcommand)]
    Mission(Box<mission::Command>),
    /// Continue a run, paying only for what is unfinished or edited
    ///
    /// The run keeps the flags that it was started with, except for those that you give now.
    Resume {
        /// The run's name, or `last`
        run: String,
        #[command(flatten)]
        pass: PassFlags,
    },
    /// Stop a run, so that it can be resumed
    Stop {
        /// The run's name, or `last`
        run: String,
    },
    /// Show what a run or a step changed, as a patch that `git apply` takes
    Diff(changes::DiffFlags),
    /// Take back what a run or a step changed, and keep what others have changed since
    ///
    /// On a conflict it changes nothing, names the files and exits 1. `resume` runs an undone step again.
    Undo {
        #[command(flatten)]
        target: changes::Target,
        /// Make the changes again
        #[arg(long)]
        redo: bool,
    },
    /// Bring the work of a mission, a --worktree run or a step's worktree into your files
    ///
    /// It makes no commit. On a conflict it changes nothing, names the files and exits 1.
    Apply(changes::Target),
    /// List every project's runs, or show one
    Status {
        /// The run's name, or `last`
        run: Option<String>,
    },
    /// Wait in silence until a run ends, loses a step, stalls or dies
    ///
    /// It exits with the run's code, or with 1 if the run goes on after a lost step or a stall.
    Watch(watch::Flags),
    /// Show what a run did, or one step's whole conversation
    Logs {
        /// The run's name, or `last`
        run: String,
        /// A step's id, as `status RUN` shows it
        step: Option<String>,
        /// Keep printing until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Open the Control Center: every run live, and your routes, statistics and backups
    Ui(ui::Flags),
    /// Write a run as one HTML page, which works offline
    ///
    /// It has the step graph, a timeline, costs, and each step's prompt, answer, attempts and diff.
    /// For a run of `parity`, it also has the scorecard.
    Report(report::Flags),
    /// Show how often steps succeed, how long they take and what they cost
    ///
    /// It covers every project, and leaves simulated runs out.
    Stats(stats::Flags),
    /// Propose changes to groups and rollouts, where the difference is beyond chance
    Recommend {
        #[command(subcommand)]
        command: Option<recommend::Command>,
    },
    /// See which route a step would take, or whether a prompt deserves a mission
    #[command(subcommand)]
    Route(route::Command),
    /// List and edit groups of routes
    Groups(groups::Flags),
    /// List the models that your providers offer
    Models {
        #[command(subcommand)]
        command: Option<models::Command>,
    },
    /// Show the routes and providers that runs are avoiding
    Health {
        #[command(subcommand)]
        command: Option<health::Command>,
    },
    /// List and edit what Smart Routing has learned from your choices
    Memory {
        #[command(subcommand)]
        command: Option<memory::Command>,
    },
    /// Ask what agents may do, without running anything
    #[command(subcommand)]
    Gate(gate::Command),
    /// Compare routes on one job, each in a fresh copy of the project
    ///
    /// Also tries the blocked actions through each runner, for free, and exits 1 if one gets through.
    Parity(parity::Flags),
    /// See, for free, what a workflow loses when a provider fails
    ///
    /// Runs it on a scratch copy once for each fault, with your routes and runners and a simulated
    /// model. Exits 1 if anything is lost.
    Drill(drill::Flags),
    /// Check the settings, keys, runners, sandbox, trust and journal
    ///
    /// It calls no model, and exits 1 if it finds a problem. What it prints is safe to paste into a bug report.
    Doctor,
    /// Let this project's .muleteer/config.toml be read
    ///
    /// A project's settings can send your prompts and keys to any address, so read them first.
    Trust {
        #[command(subcommand)]
        command: Option<trust::Command>,
    },
    /// Back up and restore the settings, the journal and routing memory
    #[command(subcommand)]
    Backup(backup::Command),
    /// Remove every project's old runs, except those with work that is not merged
    Prune(prune::Flags),
    /// Set Claude Code or pi up to use Muleteer
    ///
    /// Claude Code gets the MCP server and a skill, and pi gets an extension. Your other settings are kept.
    Install(install::Flags),
    #[command(flatten)]
    Mcp(mcp::Command),
    /// Serve the steps of runs on other machines
    ///
    /// It uses this machine's settings, keys and sandbox. --policy and --allow are the most that a
    /// step may do here. SIGTERM or Ctrl-C lets the steps in hand finish.
    Worker(worker::Flags),
    /// Print a script that completes commands and flags
    ///
    /// For example, put `source <(muleteer completions bash)` in ~/.bashrc.
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Write the man pages for a package. Not for users
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// The background half of `--detach`. Not for users
    #[command(hide = true)]
    Adopt { run: String, project: PathBuf },
    /// One run of a drill. Not for users
    #[command(hide = true)]
    Obey,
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
