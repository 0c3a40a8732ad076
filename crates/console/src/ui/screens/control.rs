//! Following one run, stopping it and resuming it.

use std::path::PathBuf;

use muleteer_app::run::{Choices, LimitFlags};
use muleteer_app::view::follow::Follower;
use muleteer_app::{App, run, view};
use muleteer_core::{Fault, FaultKind, RunStatus, StepId};

use crate::ui::UiContext;
use crate::ui::action::{Action, Binding, choice};
use crate::ui::page::Paragraph;

/// A run of any project.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct RunRef {
    pub(super) project: PathBuf,
    pub(super) name: String,
}

/// Reads a number into one of the limits.
type ParseLimit = fn(&str, &mut LimitFlags) -> Option<()>;

const LIMITS: [(&str, &str, ParseLimit); 3] = [
    ("cost", "in dollars", |text, limits| {
        let dollars = text.trim_start_matches('$').parse().ok();
        limits.max_cost = dollars.filter(|dollars: &f64| dollars.is_normal() && *dollars > 0.0);
        limits.max_cost.map(drop)
    }),
    ("output", "in tokens", |text, limits| {
        limits.max_output_tokens = text.parse().ok().filter(|&tokens| tokens > 0);
        limits.max_output_tokens.map(drop)
    }),
    ("steps", "as a count", |text, limits| {
        limits.max_steps = text.parse().ok().filter(|&steps| steps > 0);
        limits.max_steps.map(drop)
    }),
];

impl RunRef {
    pub(super) fn app(&self, context: &UiContext) -> App {
        context.app.within(&self.project)
    }

    pub(super) fn follower(&self, step: Option<StepId>) -> Follower {
        Follower::new(self.project.clone(), self.name.clone(), step)
    }

    /// The key that applies to a run that stands at `status`.
    pub(super) fn stop_or_resume(&self, status: RunStatus) -> Option<Binding> {
        let run = self.clone();
        match status {
            RunStatus::Ok => None,
            RunStatus::Running => Some(Binding::new('s', "stop", run.stop())),
            _ => Some(Binding::new('r', "resume", Action::work(move |cx| run.offer_resume(cx)))),
        }
    }

    pub(super) fn resume(&self, context: &UiContext, limits: LimitFlags) -> Result<Action, Fault> {
        let pass =
            run::resume(&self.app(context), &self.name, Choices { limits, ..Choices::default() })?;
        (context.detach)(&pass)?;
        Ok(Action::Done(format!("Resumed {} in the background.", self.name)))
    }

    fn stop(self) -> Action {
        let question = format!("Stop {}?", self.name);
        let stop = Action::background(format!("Stopping {}", self.name), move |context| {
            Ok(Action::Done(match run::stop(&self.app(context), &self.name)? {
                true => format!("Stopped {}.", self.name),
                false => format!("{} had already ended.", self.name),
            }))
        });
        stop.confirmed(question, "Its running steps are cut off. A resume keeps the finished ones.")
    }

    fn offer_resume(&self, context: &UiContext) -> Result<Action, Fault> {
        let (run, question) = (self.clone(), format!("Resume {}?", self.name));
        let resume = Action::background(format!("Resuming {}", self.name), move |context| {
            run.resume(context, LimitFlags::default())
        });
        let error = view::runs::report(&self.app(context), &self.name)?.view.error;
        let Some(spent) = error.filter(|error| error.kind == FaultKind::Budget) else {
            let effect = "It goes on in the background, and pays only for what is unfinished.";
            return Ok(resume.confirmed(question, effect));
        };
        let raises = LIMITS.map(|(name, unit, raise)| {
            let (run, title) = (self.clone(), format!("The run's new limit on {name}, {unit}"));
            let ask = Action::ask(title, "", move |context, text| {
                let mut limits = LimitFlags::default();
                raise(text, &mut limits).ok_or_else(|| {
                    Fault::new(FaultKind::Usage, format!("`{text}` is not a number above zero"))
                })?;
                run.resume(context, limits)
            });
            (format!("Raise the limit on {name}"), unit, ask)
        });
        let choices = raises.into_iter().chain([("Leave the limits alone".into(), "", resume)]);
        let page = choice(choices);
        Ok(Action::show(question, page.header([Paragraph::note(spent.message)])))
    }
}
