//! Compares a run that met a fault with the clean one.

use std::collections::HashSet;

use muleteer_app::StepView;
use muleteer_core::text::counted;
use muleteer_core::{RunStatus, StepId, StepStatus};
use serde::Serialize;

use super::DrillFault;
use super::advice::Adviser;
use super::trace::RunTrace;

/// How a workflow fared under one fault.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub fault: DrillFault,
    /// The provider that failed, if the fault is a provider's.
    pub provider: Option<String>,
    /// The fault had something to strike. If not, surviving it shows nothing.
    pub tried: bool,
    /// The run ended as the clean run did, with nothing lost or repeated.
    pub survived: bool,
    pub status: RunStatus,
    /// How many steps gave an answer.
    pub finished: usize,
    /// The steps that gave no answer, and those whose lie was believed.
    pub lost: Vec<StepId>,
    /// The steps that ran again after they had finished.
    pub repeated: Vec<StepId>,
    /// What happened, in a few words.
    pub summary: String,
    /// What to change, if the run did not survive.
    pub mend: Option<String>,
}

impl Trial {
    pub(super) fn judge(
        fault: DrillFault,
        provider: Option<String>,
        run: &RunTrace,
        adviser: &Adviser<'_>,
    ) -> Self {
        let clean = adviser.clean;
        let lost: Vec<_> = missed(run, clean).into_iter().chain(run.accepted_lies()).collect();
        let ended_alike = run.status() == clean.status() || run.status() == RunStatus::Ok;
        let survived = ended_alike && lost.is_empty() && run.repeated.is_empty();
        Self {
            fault,
            tried: !survived || was_injected(fault, run),
            survived,
            status: run.status(),
            finished: run.finished().count(),
            lost: lost.iter().map(|step| step.id.clone()).collect(),
            repeated: run.repeated.clone(),
            summary: if survived { recovery(fault, run) } else { damage(run, &lost) },
            mend: (!survived).then(|| adviser.advice(fault, provider.as_deref(), run)),
            provider,
        }
    }
}

/// The steps that the fault kept from giving an answer.
fn missed<'a>(run: &'a RunTrace, clean: &'a RunTrace) -> Vec<&'a StepView> {
    if run.status() != RunStatus::Ok {
        let is_new = |step: &&StepView| clean.unfinished().all(|other| other.id != step.id);
        return run.unfinished().filter(is_new).collect();
    }
    // A run that ends well has dropped only what its script no longer wanted, unless the script's timer fired.
    let ids = |trace: &'a RunTrace| HashSet::<_>::from_iter(trace.finished().map(|step| &step.id));
    let went_alike = ids(run) == ids(clean) && run.view.result == clean.view.result;
    if run.timers <= clean.timers || went_alike {
        return Vec::new();
    }
    let was_undisturbed = |step: &StepView| step.status.is_answered() && step.attempts.len() == 1;
    clean.finished().filter(|step| !run.view.step(&step.id).is_some_and(was_undisturbed)).collect()
}

fn was_injected(fault: DrillFault, run: &RunTrace) -> bool {
    match fault {
        DrillFault::Lie => !run.liars.is_empty(),
        DrillFault::Kill => true,
        _ => run.faults().next().is_some(),
    }
}

fn recovery(fault: DrillFault, run: &RunTrace) -> String {
    let steps = run.view.steps.iter();
    match fault {
        DrillFault::Lie if run.liars.is_empty() => "no step requires or names a file".to_owned(),
        DrillFault::Lie => format!("contracts caught {}", counted(run.liars.len(), "lie")),
        DrillFault::Kill => {
            let reused = steps.filter(|step| step.status == StepStatus::Reused).count();
            format!("resume reused {}, and repeated none", counted(reused, "step"))
        }
        _ => {
            let retries = steps.flat_map(|step| step.attempts.array_windows::<2>());
            match retries.max_by_key(|[failed, next]| failed.route != next.route) {
                Some([failed, next]) if failed.route != next.route => {
                    format!("moved to {}", next.route)
                }
                Some(_) => "waited, and tried again".to_owned(),
                None => "no attempt failed".to_owned(),
            }
        }
    }
}

fn damage(run: &RunTrace, lost: &[&StepView]) -> String {
    let accepted_lies = run.accepted_lies().count();
    let place = lost.first().map(|step| format!(" at step {}", step.id)).unwrap_or_default();
    match run.status() {
        _ if accepted_lies > 0 => {
            format!("believed {} that wrote nothing", counted(accepted_lies, "step"))
        }
        RunStatus::Ok if !lost.is_empty() => format!("the script gave up waiting{place}"),
        RunStatus::Ok => format!("repeated {}", counted(run.repeated.len(), "finished step")),
        RunStatus::Partial => format!("went on without {}", counted(lost.len(), "step")),
        status => format!("{}{place}", status.name()),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muleteer_core::Record;
    use serde_json::{Value, json};

    use super::*;

    /// A run that ends well, once its script has asked for `a` and then met `event_after`.
    fn trace(event_after: Value) -> RunTrace {
        let asked = json!({"step_asked": {"step": "a", "key": "k", "label": "a"}});
        let mut trace = RunTrace::default();
        for event in [asked, event_after, json!({"pass_ended": {"status": "ok", "result": null}})] {
            let event = serde_json::from_value(event).unwrap();
            let record = Record { at: Timestamp::UNIX_EPOCH, event };
            trace.apply(&record);
            trace.view.apply(&record);
        }
        trace
    }

    #[test]
    fn a_script_that_gives_up_waiting_has_lost_its_steps() {
        let clean = trace(json!({"step_answered": {"step": "a", "answer": 1, "spent": 0}}));
        let run = trace(json!({"timer_fired": {"key": "t", "spent": 0}}));
        let adviser = Adviser { clean: &clean, program: "w", groups: [].into() };
        let trial = Trial::judge(DrillFault::Overload, Some("acme".into()), &run, &adviser);
        assert_eq!(
            (trial.survived, trial.summary.as_str(), trial.mend.as_deref()),
            (
                false,
                "the script gave up waiting at step a",
                Some("lengthen the script's own timer")
            )
        );
    }
}
