//! A plan, as text or as a Mermaid flowchart.

use std::collections::BTreeMap;

use muleteer_app::{Plan, PlannedStep};
use muleteer_core::text::{counted, headline};

use super::fault;
use super::paint::{Paint, escape, indent, inline};

const STEPS_SHOWN: usize = 100;
const PROMPT_LINES: usize = 3;
const SAMPLE: &str = "Steps marked as sample follow from sample answers. With real ones, their number and prompts may differ.";

pub(crate) fn text(plan: &Plan, full: bool, paint: Paint) -> String {
    let mut text =
        format!("{}: {}\n", paint.bold(&inline(&plan.program)), inline(&plan.description));
    let mut stages: BTreeMap<usize, Vec<&PlannedStep>> = BTreeMap::new();
    plan.steps.iter().for_each(|step| stages.entry(step.stage).or_default().push(step));

    let mut room = if full { usize::MAX } else { STEPS_SHOWN };
    for (stage, steps) in &stages {
        if room > 0 {
            text += &format!(
                "\n{} {}\n",
                paint.bold(&format!("Stage {stage}")),
                paint.dim(&counted(steps.len(), "step"))
            );
            text.extend(steps.iter().take(room).map(|step| step_text(plan, step, full, paint)));
            room = room.saturating_sub(steps.len());
        }
    }

    text +=
        &format!("\n{} in {}.", counted(plan.steps.len(), "step"), counted(stages.len(), "stage"));
    if !full && plan.steps.len() > STEPS_SHOWN {
        text += &format!(" The first {STEPS_SHOWN} are shown; `--full` shows all.");
    }
    text += "\n";
    text.extend(plan.is_sample().then(|| format!("{SAMPLE}\n")));
    text + &remarks(plan, paint)
}

/// What the user should know of a plan, and what in it would fail.
pub(crate) fn remarks(plan: &Plan, paint: Paint) -> String {
    let mut text = String::new();
    text.extend(
        plan.notices.iter().map(|notice| format!("{} {}\n", paint.yellow("note:"), escape(notice))),
    );
    text.extend(plan.problems.iter().map(|problem| fault::render("would fail", problem, paint)));
    text
}

fn step_text(plan: &Plan, step: &PlannedStep, full: bool, paint: Paint) -> String {
    let after = match step.after.as_slice() {
        [] => None,
        [only] => Some(format!("after {}", plan.steps[*only].id)),
        several => Some(format!("after {} steps", several.len())),
    };
    let facts = [
        Some(format!("lane {}", step.lane)),
        step.phase.as_ref().map(|phase| format!("phase {phase}")),
        step.agent.as_ref().map(|agent| format!("agent {agent}")),
        after,
        step.sample.then(|| "sample".to_owned()),
    ];
    let facts = inline(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    let route = step
        .route
        .as_ref()
        .map_or_else(|| "no route".to_owned(), |route| inline(&route.to_string()));
    let prompt = if full { step.prompt.clone() } else { opening(&step.prompt) };
    format!(
        "  {}  {route}  {}\n{}",
        paint.cyan(&step.id.0),
        paint.dim(&format!("({facts})")),
        indent(&prompt, "    │ ")
    )
}

fn opening(prompt: &str) -> String {
    let mut lines = prompt.lines().filter(|line| !line.trim().is_empty());
    let mut shown: Vec<String> =
        lines.by_ref().take(PROMPT_LINES).map(|line| headline(line, 110)).collect();
    shown.extend(
        Some(lines.count())
            .filter(|&rest| rest > 0)
            .map(|rest| format!("… {}", counted(rest, "more line"))),
    );
    shown.join("\n")
}

pub(crate) fn mermaid(plan: &Plan) -> String {
    let mut text = "flowchart TD\n".to_owned();
    let problems = plan.problems.iter().map(|problem| format!("would fail: {problem}"));
    let remarks = plan
        .is_sample()
        .then(|| SAMPLE.to_owned())
        .into_iter()
        .chain(plan.notices.iter().cloned())
        .chain(problems);
    text.extend(
        remarks.map(|remark| format!("  %% {}\n", inline(&remark).replace('%', "percent"))),
    );

    let mut phases: Vec<Option<&str>> = Vec::new();
    for phase in plan.steps.iter().map(|step| step.phase.as_deref()) {
        phases.extend((!phases.contains(&phase)).then_some(phase));
    }
    for (number, phase) in phases.into_iter().enumerate() {
        text.extend(phase.map(|title| format!("  subgraph p{number}[\"{}\"]\n", quoted(title))));
        for (place, step) in
            plan.steps.iter().enumerate().filter(|(_, step)| step.phase.as_deref() == phase)
        {
            let route = step
                .route
                .as_ref()
                .map(|route| format!("<br/>{}", quoted(&route.to_string())))
                .unwrap_or_default();
            let sample = if step.sample { " (sample)" } else { "" };
            text += &format!("    s{place}[\"{}{sample}{route}\"]\n", quoted(&step.label));
        }
        text.extend(phase.map(|_| "  end\n"));
    }
    for (place, step) in plan.steps.iter().enumerate() {
        text.extend(step.after.iter().map(|before| format!("  s{before} --> s{place}\n")));
    }
    text
}

/// `text` for use between Mermaid's quotes, where it would otherwise be read as markup.
fn quoted(text: &str) -> String {
    let entity = |c: char| {
        if "\"#&<>`%\\".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() }
    };
    inline(text).chars().map(entity).collect()
}
