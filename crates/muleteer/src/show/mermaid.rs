//! A plan as a Mermaid flowchart.

use muleteer_app::run::plan::Plan;

use super::paint::inline;
use super::plan::SAMPLE;

pub(crate) fn flowchart(plan: &Plan) -> String {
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
