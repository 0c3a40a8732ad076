//! What `watch` saw.

use jiff::Timestamp;
use muleteer_app::StepView;
use muleteer_app::view::watch::{News, WatchReport};

use super::paint::{Paint, inline};
use super::{fault, figures, outcome};

pub(crate) fn text(seen: &WatchReport, paint: Paint) -> String {
    let (report, name) = (&seen.report, &seen.report.run.name);
    let advice = match seen.news {
        News::Ended | News::Died => {
            // The outcome names the steps that were lost.
            let landed = seen.step_views().filter(|step| step.fault.is_none());
            let died = (seen.news == News::Died).then(|| headline(seen, paint));
            let lines = landed.map(|step| step_line(step, paint)).chain(died);
            return lines.map(|line| line + "\n").collect::<String>()
                + &outcome::text(report, paint);
        }
        News::StepLanded => None,
        News::StepFailed => {
            Some(format!("the run goes on; `muleteer watch {name}` waits for the next news"))
        }
        News::Stalled => {
            Some(format!("see `muleteer logs {name}`, or end it with `muleteer stop {name}`"))
        }
    };
    headline(seen, paint)
        + "\n"
        + &advice.map(|advice| fault::hint(&advice, paint)).unwrap_or_default()
}

/// The news in one line.
pub(crate) fn headline(seen: &WatchReport, paint: Paint) -> String {
    let (report, name) = (&seen.report, &seen.report.run.name);
    match seen.news {
        News::Ended => format!("run {name} {}", report.status.name()),
        News::Died => format!("run {name} {}: its process is gone", paint.red("died")),
        News::Stalled => {
            let doing = |step: &StepView| match &step.activity {
                Some(activity) => format!("; {} is in {}", step.id, inline(activity)),
                None => format!("; {} is waiting for its model", step.id),
            };
            let quiet =
                figures::span(report.view.updated_at.max(report.run.started_at), Timestamp::now());
            let steps: String = seen.step_views().take(3).map(doing).collect();
            format!(
                "run {name} {}: nothing has happened for {quiet}{steps}",
                paint.yellow("stalled")
            )
        }
        News::StepLanded | News::StepFailed => {
            let steps: String = seen.step_views().map(|step| step_line(step, paint)).collect();
            format!("run {name}: {steps}")
        }
    }
}

fn step_line(step: &StepView, paint: Paint) -> String {
    let (id, status) = (&step.id, step.status.name());
    match &step.fault {
        Some(fault) => format!("step {id} {}: {}", paint.red(status), inline(&fault.message)),
        None => format!("step {id} {}", paint.green(status)),
    }
}
