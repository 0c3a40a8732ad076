//! `memory`.

use clap::{Subcommand, ValueEnum};
use muleteer_app::admin::memory::RecordedChoice;
use muleteer_app::admin::triage::{Choice, Rule};
use muleteer_app::{App, admin};
use muleteer_core::{Fault, text};
use serde_json::json;

use crate::cli::values::positive;
use crate::exit::Exit;
use crate::input;
use crate::show::Output;
use crate::show::paint::{Paint, inline};
use crate::show::table::tabulate;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List the rules. This is the default
    List,
    /// Remember a choice for a prompt, as answering `task --sequence auto` does. Runs nothing
    Record {
        /// What was chosen
        choice: Answer,
        /// The prompt, or `-` to read it from stdin. Its text is not kept
        prompt: String,
    },
    /// Use a disabled rule again
    Enable {
        /// The rule's id
        #[arg(value_parser = positive::<u32>)]
        id: u32,
    },
    /// Stop using a rule, but keep it
    Disable {
        /// The rule's id
        #[arg(value_parser = positive::<u32>)]
        id: u32,
    },
    /// Remove a rule
    Forget {
        /// The rule's id
        #[arg(required_unless_present = "learned", value_parser = positive::<u32>)]
        id: Option<u32>,
        /// Remove every rule that did not come from "always"
        #[arg(long, conflicts_with = "id")]
        learned: bool,
    },
    /// Remove every rule, and keep a copy of the old file
    Reset,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Answer {
    /// Run it as a mission
    Mission,
    /// Run it normally
    Normal,
    /// Run it, and similar tasks from now on, as a mission
    Always,
}

pub(super) fn run(command: Option<Command>, app: &App, output: Output) -> Result<Exit, Fault> {
    let changed = |rule: Rule| output.report_fields(&json!({ "rule": rule }), |_| rule_line(&rule));
    Ok(match command.unwrap_or(Command::List) {
        Command::List => {
            let rules = admin::memory::rules(app)?;
            output.report_fields(&json!({ "rules": rules }), |paint| list(&rules, paint))
        }
        Command::Record { choice, prompt } => {
            let recorded =
                admin::memory::record(app, &input::prompt(prompt, output)?, choice.into())?;
            output.report_fields(&recorded, |_| outcome(&recorded))
        }
        Command::Enable { id } => changed(admin::memory::set_enabled(app, id, true)?),
        Command::Disable { id } => changed(admin::memory::set_enabled(app, id, false)?),
        Command::Forget { id, .. } => {
            let gone = match id {
                Some(id) => vec![admin::memory::forget(app, id)?],
                None => admin::memory::forget_learned(app)?,
            };
            let count = text::counted(gone.len(), "rule");
            output.report_fields(&json!({ "forgotten": gone }), |_| format!("forgot {count}\n"))
        }
        Command::Reset => {
            let kept = admin::memory::reset(app)?.map(|path| path.display().to_string());
            output.report_fields(&json!({ "kept": kept }), |_| match &kept {
                Some(path) => format!("routing memory is empty; the old one is {}\n", inline(path)),
                None => "routing memory was already empty\n".to_owned(),
            })
        }
    })
}

/// One line on whether a choice was remembered.
pub(super) fn outcome(RecordedChoice { rule, reason }: &RecordedChoice) -> String {
    match rule {
        Some(rule) => rule_line(rule),
        None => format!("nothing was remembered: {}\n", reason.unwrap_or_default()),
    }
}

fn rule_line(rule: &Rule) -> String {
    let Rule { id, action, signature, .. } = rule;
    format!("rule {id} is {}: {action} for {signature}\n", rule.state())
}

fn list(rules: &[Rule], paint: Paint) -> String {
    if rules.is_empty() {
        return "no rules yet; they come from your answers to `muleteer task --sequence auto`\n"
            .to_owned();
    }
    let row = |rule: &Rule| {
        [
            rule.id.to_string(),
            rule.action.to_string(),
            rule.state().to_owned(),
            rule.source.to_string(),
            rule.choices.to_string(),
            rule.signature.to_string(),
        ]
    };
    tabulate(["ID", "ACTION", "STATE", "SOURCE", "CHOSEN", "FOR"], rules.iter().map(row), paint)
}

impl From<Answer> for Choice {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Mission => Self::Mission,
            Answer::Normal => Self::Normal,
            Answer::Always => Self::Always,
        }
    }
}
