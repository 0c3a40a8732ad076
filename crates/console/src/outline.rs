//! The order in which a run's steps are shown.

use muleteer_app::{RunView, StepView};

/// The steps that share a phase, each child below its parent.
pub struct Phase<'a> {
    /// Absent for the steps that have none.
    pub title: Option<&'a str>,
    /// Never empty.
    pub steps: Vec<&'a StepView>,
}

/// The run's phases, in the order in which they began.
pub fn phases(view: &RunView) -> Vec<Phase<'_>> {
    let mut phases: Vec<Phase<'_>> = Vec::new();
    for step in &view.steps {
        let title = step.phase.as_deref();
        let Some(Phase { steps, .. }) = phases.iter_mut().rfind(|phase| phase.title == title)
        else {
            phases.push(Phase { title, steps: vec![step] });
            continue;
        };
        let is_family = |other: &&StepView| {
            step.parent.as_ref() == Some(&other.id) || step.parent == other.parent
        };
        steps.insert(
            steps
                .iter()
                .rposition(is_family)
                .filter(|_| step.parent.is_some())
                .map_or(steps.len(), |last| last + 1),
            step,
        );
    }
    phases
}
