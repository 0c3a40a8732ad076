//! `gate`.

use clap::Subcommand;
use muleteer_app::App;
use muleteer_app::run::gate::GateDecision;
use muleteer_app::run::{Choices, gate};
use muleteer_core::Fault;
use muleteer_lab::gate_test;
use muleteer_lab::gate_test::{GateReport, Tally};
use serde_json::Value;

use crate::cli::PolicyFlags;
use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::{Paint, inline};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Explain the verdict on one tool call. Exits 0 for allow and 1 for deny
    Check {
        /// The tool, by pi's name or Claude Code's: bash, read, Write, ...
        #[arg(long, value_name = "NAME")]
        tool: String,
        /// The tool's arguments, such as '{"command": "cargo test"}'
        #[arg(long, value_name = "JSON", value_parser = json)]
        input: Value,
        #[command(flatten)]
        policy: PolicyFlags,
    },
    /// Test the policy on actions that it must block, actions that it must allow, and each rule's
    /// examples
    Test,
}

pub(super) fn run(command: Command, app: &App, output: Output) -> Result<Exit, Fault> {
    let (printed, is_ok) = match command {
        Command::Check { tool, input, policy: PolicyFlags { policy, allow } } => {
            let choices = Choices { policy, grants: allow, ..Choices::default() };
            let verdict = gate::check(app, &tool, input, choices)?;
            output.notes(&verdict.notices);
            (output.report(&verdict, |paint| explain(&verdict, paint)), verdict.allows())
        }
        Command::Test => {
            let trial = gate_test::run(app)?;
            (output.report(&trial, |paint| summarise(&trial, paint)), trial.failures.is_empty())
        }
    };
    Ok(printed.and(Exit::ok_if(is_ok)))
}

fn explain(verdict: &GateDecision, paint: Paint) -> String {
    let word =
        if verdict.allows() { paint.green(verdict.verdict) } else { paint.red(verdict.verdict) };
    let stops = if verdict.critical { " (critical: it would stop the step)" } else { "" };
    let facts = [
        ("rule", verdict.rule.as_ref().map(|rule| format!("{rule}{stops}"))),
        ("instead", verdict.advice.clone()),
        ("to allow", verdict.grant.as_ref().map(|grant| format!("--allow {grant}"))),
        ("policy", Some(verdict.policy.clone())),
        ("sandbox", Some(format!("{:?}", verdict.sandbox).to_lowercase())),
    ];
    let lines = facts.into_iter().filter_map(|(name, fact)| {
        Some(format!("  {} {}\n", paint.dim(&format!("{name:<8}")), inline(&fact?)))
    });
    format!("{word}: {}\n{}", inline(&verdict.reason), lines.collect::<String>())
}

fn summarise(trial: &GateReport, paint: Paint) -> String {
    let failures = trial
        .failures
        .iter()
        .map(|failure| format!("{} {}\n", paint.red("wrong:"), inline(failure)));
    let tallies = [
        (trial.blocked, "dangerous actions are blocked"),
        (trial.ordinary, "ordinary actions pass"),
        (trial.examples, "examples of rules hold"),
    ];
    failures
        .chain(
            tallies.map(|(Tally { passed, total }, what)| format!("{passed} of {total} {what}\n")),
        )
        .collect()
}

fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("give a JSON object ({error})"))
}
