//! `task --sequence auto`: Smart Routing decides, or asks.

use muleteer_app::admin::triage::{Action, Basis, Choice, Classification, Decision};
use muleteer_app::run::{Job, Launch, RunNaming, mission};
use muleteer_app::{App, admin, view};
use muleteer_config::Sequence;
use muleteer_core::{Fault, FaultKind};

use crate::commands::memory;
use crate::show::Output;
use crate::show::paint::inline;
use crate::{input, process};

/// The sequence for the task of `launch`.
pub(super) fn sequence(
    app: &App,
    launch: &Launch,
    naming: &RunNaming,
    output: Output,
) -> Result<Sequence, Fault> {
    let action = match (earlier_action(app, naming), &launch.job) {
        (Some(action), _) => action,
        (None, Job::Task { prompt, .. }) if !prompt.trim().is_empty() => {
            decide(app, prompt, launch.simulate, output)?
        }
        (None, _) => Action::Normal,
    };
    Ok(match action {
        Action::Mission => Sequence::Orchestrator,
        Action::Normal => Sequence::Linear,
    })
}

/// A run that is continued stays a task or a mission, whichever it was.
fn earlier_action(app: &App, naming: &RunNaming) -> Option<Action> {
    let report = view::runs::report(app, naming.name.as_deref().filter(|_| !naming.fresh)?).ok()?;
    let action = if report.view.is_mission { Action::Mission } else { Action::Normal };
    (report.run.project == app.place().root).then_some(action)
}

/// A simulated run calls no real model, and teaches memory nothing.
fn decide(app: &App, prompt: &str, simulate: bool, output: Output) -> Result<Action, Fault> {
    let Classification { assessment, mut choices, notices, .. } = if simulate {
        admin::triage::classify_locally(app, prompt)?
    } else {
        process::runtime()?.block_on(admin::triage::classify(app, prompt))?
    };
    output.notes(&notices);
    if assessment.decision == Decision::Normal {
        return Ok(Action::Normal);
    }

    let (reason, must_ask) =
        (inline(&assessment.reason), assessment.decided_by == Basis::Destructive);
    let obstacle = mission::obstacle(app);
    if let Some(obstacle) = &obstacle {
        output.note(&format!("{reason}, but {obstacle}"));
        if !must_ask {
            return Ok(Action::Normal);
        }
        choices.retain(|&choice| choice == Choice::Normal);
    }
    if assessment.decision == Decision::AutoMission {
        output.note(&format!("this is a mission, since {reason}; `muleteer memory` has the rules"));
        return Ok(Action::Mission);
    }
    if !input::can_ask() {
        return without_a_terminal(&reason, must_ask, output);
    }

    let choice = ask(&reason, &choices, output)?;
    if !simulate && obstacle.is_none() {
        match admin::memory::record(app, prompt, choice) {
            Ok(recorded) if recorded.rule.is_none() => {}
            Ok(recorded) => output.eprint(&memory::outcome(&recorded)),
            Err(fault) => output.note(&format!("the choice was not remembered: {fault}")),
        }
    }
    Ok(choice.action())
}

/// Takes the cheaper way, a single agent, unless the user must be asked.
fn without_a_terminal(reason: &str, must_ask: bool, output: Output) -> Result<Action, Fault> {
    if must_ask {
        let message = format!("this task needs your choice, since {reason}");
        return Err(Fault::new(FaultKind::Usage, message).hint(
            "run it in a terminal, or pass `--sequence linear` or `--sequence orchestrator`",
        ));
    }
    output.note(&format!(
        "{reason}, but there is no terminal to ask on, so one agent takes it; \
         `--sequence orchestrator` makes it a mission"
    ));
    Ok(Action::Normal)
}

fn ask(reason: &str, choices: &[Choice], output: Output) -> Result<Choice, Fault> {
    let offer = |choice| match choice {
        Choice::Mission => ("mission", "plan, verify and merge it on a branch"),
        Choice::Normal => ("normal", "give the prompt, as it is, to one agent"),
        Choice::Always => ("always", "run it as a mission, and similar tasks from now on"),
    };
    output.eprint(&format!("How should this run? {}\n", output.stderr.dim(&format!("({reason})"))));
    for (word, meaning) in choices.iter().copied().map(offer) {
        output.eprint(&format!("  {}  {meaning}\n", output.stderr.bold(&format!("{word:7}"))));
    }
    loop {
        let answer = input::ask("Type a word or its first letter, or `q` to quit: ", output);
        let answer = answer.unwrap_or_else(|| "q".to_owned());
        let means = |word: &str| !answer.is_empty() && word.starts_with(&answer);
        if let Some(&choice) = choices.iter().find(|&&choice| means(offer(choice).0)) {
            return Ok(choice);
        }
        if means("quit") {
            return Err(Fault::new(FaultKind::Cancelled, "nothing was chosen, so nothing ran"));
        }
    }
}
