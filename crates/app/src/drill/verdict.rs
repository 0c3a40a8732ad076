//! Compares a run that met a fault with the clean one.

use std::collections::HashSet;

use muleteer_core::text::counted;
use muleteer_core::{RunStatus, StepId, StepStatus};
use serde::Serialize;

use super::Mishap;
use super::advice::Adviser;
use super::trace::Trace;
use crate::StepView;

/// How a workflow fared under one fault.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// What went wrong.
    pub fault: Mishap,
    /// Where, unless it is no provider's fault.
    pub provider: Option<String>,
    /// The fault had something to strike. If not, surviving it shows nothing.
    pub tried: bool,
    /// It ended as the clean run did, with nothing lost or repeated.
    pub survived: bool,
    /// How the run ended.
    pub status: RunStatus,
    /// How many steps gave an answer.
    pub finished: usize,
    /// The steps that gave none, and those whose lie was believed.
    pub lost: Vec<StepId>,
    /// The steps that ran again after they had finished.
    pub repeated: Vec<StepId>,
    /// What happened, in a few words.
    pub summary: String,
    /// What to change, if it did not survive.
    pub mend: Option<String>,
}

impl Trial {
    pub(super) fn judge(
        fault: Mishap,
        provider: Option<String>,
        run: &Trace,
        adviser: &Adviser<'_>,
    ) -> Self {
        let clean = adviser.clean;
        let lost: Vec<_> = missed(run, clean).into_iter().chain(run.believed()).collect();
        let ended_alike = run.status() == clean.status() || run.status() == RunStatus::Ok;
        let survived = ended_alike && lost.is_empty() && run.repeated.is_empty();
        Self {
            fault,
            tried: !survived || was_struck(fault, run),
            survived,
            status: run.status(),
            finished: run.finished().count(),
            lost: lost.iter().map(|step| step.id.clone()).collect(),
            repeated: run.repeated.clone(),
            summary: if survived { recovery(fault, run) } else { damage(run, &lost) },
            mend: (!survived).then(|| adviser.mend(fault, provider.as_deref(), run)),
            provider,
        }
    }
}

/// The steps that the fault kept from giving an answer.
fn missed<'a>(run: &'a Trace, clean: &'a Trace) -> Vec<&'a StepView> {
    if run.status() != RunStatus::Ok {
        let is_new = |step: &&StepView| clean.unfinished().all(|other| other.id != step.id);
        return run.unfinished().filter(is_new).collect();
    }
    // A run that ends well has dropped only what its script no longer wanted, unless it tired of waiting.
    let ids = |trace: &'a Trace| HashSet::<_>::from_iter(trace.finished().map(|step| &step.id));
    let went_alike = ids(run) == ids(clean) && run.view.result == clean.view.result;
    if run.timers <= clean.timers || went_alike {
        return Vec::new();
    }
    let was_prompt = |step: &StepView| step.status.is_answered() && step.attempts.len() == 1;
    clean.finished().filter(|step| !run.view.step(&step.id).is_some_and(was_prompt)).collect()
}

fn was_struck(mishap: Mishap, run: &Trace) -> bool {
    match mishap {
        Mishap::Lie => !run.liars.is_empty(),
        Mishap::Kill => true,
        _ => run.faults().next().is_some(),
    }
}

fn recovery(mishap: Mishap, run: &Trace) -> String {
    let steps = run.view.steps.iter();
    match mishap {
        Mishap::Lie if run.liars.is_empty() => "no step requires or names a file".to_owned(),
        Mishap::Lie => format!("contracts caught {}", counted(run.liars.len(), "lie")),
        Mishap::Kill => {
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

fn damage(run: &Trace, lost: &[&StepView]) -> String {
    let believed = run.believed().count();
    let place = lost.first().map(|step| format!(" at step {}", step.id)).unwrap_or_default();
    match run.status() {
        _ if believed > 0 => format!("believed {} that wrote nothing", counted(believed, "step")),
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

    /// A run that ends well, once its script has asked for `a` and then heard `news`.
    fn trace(news: Value) -> Trace {
        let asked = json!({"step_asked": {"step": "a", "key": "k", "label": "a"}});
        let mut trace = Trace::default();
        for event in [asked, news, json!({"pass_ended": {"status": "ok", "result": null}})] {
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
        let trial = Trial::judge(Mishap::Overload, Some("acme".into()), &run, &adviser);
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
