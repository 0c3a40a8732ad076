//! Compares a run that met a fault with the clean one, and says what would mend a loss.

use muleteer_core::text::counted;
use muleteer_core::{Fault, FaultKind, RunStatus, StepId, StepStatus};
use muleteer_journal::AttemptView;
use serde::Serialize;

use super::Mishap;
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
        clean: &Trace,
        program: &str,
    ) -> Self {
        let is_new = |step: &&StepView| clean.unfinished().all(|other| other.id != step.id);
        // A run that ends well has cancelled only what its script no longer wanted.
        let missed = run.unfinished().filter(|_| run.status() != RunStatus::Ok).filter(is_new);
        let lost: Vec<_> = missed.chain(run.believed()).collect();
        let ended_alike = run.status() == clean.status() || run.status() == RunStatus::Ok;
        let survived = ended_alike && lost.is_empty() && run.repeated.is_empty();
        Self {
            fault,
            provider,
            tried: !survived || was_struck(fault, run),
            survived,
            status: run.status(),
            finished: run.finished().count(),
            lost: lost.iter().map(|step| step.id.clone()).collect(),
            repeated: run.repeated.clone(),
            summary: if survived { recovery(fault, run) } else { damage(run, &lost) },
            mend: (!survived).then(|| mend(fault, run, &lost, program)),
        }
    }
}

fn was_struck(mishap: Mishap, run: &Trace) -> bool {
    let mut attempts = run.view.steps.iter().flat_map(|step| &step.attempts);
    match mishap {
        Mishap::Lie => !run.liars.is_empty(),
        Mishap::Kill => true,
        _ => attempts.any(|attempt| attempt.fault.is_some()),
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
        RunStatus::Ok => format!("repeated {}", counted(run.repeated.len(), "finished step")),
        RunStatus::Partial => format!("went on without {}", counted(lost.len(), "step")),
        status => format!("{}{place}", status.name()),
    }
}

fn mend(mishap: Mishap, run: &Trace, lost: &[&StepView], program: &str) -> String {
    let failed = lost.iter().find_map(|step| {
        Some((*step, step.attempts.iter().rfind(|attempt| attempt.fault.is_some())?))
    });
    let cause = run.view.error.as_ref();
    let is_held_up = cause.is_some_and(|fault| fault.message.contains("`handoff` is off"));
    let is_watchdog = |attempt: &AttemptView| {
        attempt.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::Watchdog)
    };
    match (mishap, failed) {
        (Mishap::Lie, _) if run.believed().next().is_some() => {
            "give each of these steps `contract: { artifacts: [FILE] }`, \
             or `policy: 'read-only'` if it writes nothing"
                .to_owned()
        }
        _ if is_held_up => "set `handoff = true`, so that another route may take over".to_owned(),
        (Mishap::Lie | Mishap::Kill, _) | (_, None) => own_advice(cause),
        (Mishap::Stall, Some((_, attempt))) if is_watchdog(attempt) => {
            "under [limits], set `idle_timeout` below `stall_timeout` and `step_timeout`, \
             so that the provider is blamed and not the agent"
                .to_owned()
        }
        (Mishap::BadKey, Some((step, attempt))) => fallback(step, attempt, program),
        (Mishap::Quota, Some((step, attempt))) => {
            format!("{}; or pass `--wait`", fallback(step, attempt, program))
        }
        (_, Some((step, attempt))) => format!(
            "under [limits], set `retries` above {}; or {}",
            Mishap::TRIES,
            fallback(step, attempt, program)
        ),
    }
}

/// How to give `step` a route on another provider, at the place that chose its route.
fn fallback(step: &StepView, attempt: &AttemptView, program: &str) -> String {
    if let Some(group) = &attempt.group {
        return format!(
            "add a model of another provider and key to [groups.{group}]: \
             `muleteer groups add {group} PROVIDER/MODEL`"
        );
    }
    let program = toml_key(program);
    let choice = match (attempt.decided_by.as_str(), &step.role) {
        ("cli" | "env", _) => "pass `--group fallback`".to_owned(),
        ("role", Some(role)) => {
            format!(
                "set `model = \"#fallback\"` under [programs.{program}.roles.{}]",
                toml_key(role)
            )
        }
        ("rollout", _) => "set `model = \"#fallback\"` in the program's rollout".to_owned(),
        ("step", _) => "give the step `group: 'fallback'`".to_owned(),
        _ => format!("set `model = \"#fallback\"` under [programs.{program}]"),
    };
    let model = &attempt.route.model;
    format!(
        "add another provider with `muleteer groups create fallback {model} PROVIDER/MODEL`, \
         and {choice}"
    )
}

fn toml_key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

/// For a loss that the fault should not have caused.
fn own_advice(cause: Option<&Fault>) -> String {
    match cause {
        Some(fault @ Fault { hint: Some(hint), .. }) => format!("{fault}; {hint}"),
        Some(fault) => format!("no setting is known to mend this: {fault}"),
        None => "no setting is known to mend this".to_owned(),
    }
}
