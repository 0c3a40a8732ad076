//! Picking a route: a runner, then a model that it can serve, then a level if the model has any.

use std::sync::Arc;

use muleteer_app::admin::models::ModelChoice;
use muleteer_app::{App, admin};
use muleteer_config::GroupRoute;
use muleteer_core::{Fault, Profile};

use super::{marks, models};
use crate::figures;
use crate::ui::action::{Action, Screen, choice};
use crate::ui::page::Paragraph;

const INHERIT: (&str, &str) = ("inherit", "whatever the step or its program says");

type OnPicked = Arc<dyn Fn(GroupRoute) -> Action + Send + Sync>;

/// A route for `group`, which is not offered as a model of its own.
pub(super) fn pick(
    group: &str,
    then: impl Fn(GroupRoute) -> Action + Send + Sync + 'static,
) -> Action {
    let (own, then): (Arc<str>, OnPicked) = (format!("#{group}").into(), Arc::new(then));
    Action::Open(Screen::dialog("Runner", move |context| {
        let runners = admin::routes::runners(&context.app)?.into_iter().map(|runner| {
            let problem = runner.check().err().map(|fault| fault.message).unwrap_or_default();
            (runner.name, problem, pick_model(Some(runner), own.clone(), then.clone()))
        });
        let inherit =
            (INHERIT.0, INHERIT.1.to_owned(), pick_model(None, own.clone(), then.clone()));
        Ok(choice([inherit].into_iter().chain(runners)))
    }))
}

fn pick_model(runner: Option<Profile>, own: Arc<str>, then: OnPicked) -> Action {
    Action::Open(Screen::dialog("Model", move |context| {
        let app = &context.app;
        // A model can be named before any provider lists it.
        let (found, problem) =
            match context.runtime.block_on(admin::models::choices(app, runner.as_ref())) {
                Ok(found) => (found, Vec::new()),
                Err(fault) => (Vec::new(), Paragraph::error(&fault)),
            };
        let route = {
            let runner = runner.as_ref().map(|runner| runner.name.to_owned());
            move |model: &str| GroupRoute {
                runner: runner.clone(),
                ..GroupRoute::of(model.to_owned())
            }
        };
        let mut choices = Vec::new();
        for model in found.iter().filter(|model| model.name() != &*own) {
            let (route, then) = (route(model.name()), then.clone());
            let next =
                Action::Read(Arc::new(move |context| pick_level(&context.app, &route, &then)));
            choices.push((model.name(), remark(model), next));
        }
        let then = then.clone();
        let typed = Action::ask("Model, as provider/model", "", move |context, model| {
            pick_level(&context.app, &route(model), &then)
        });
        choices.push(("another…", "type its name".to_owned(), typed));
        Ok(choice(choices).header(problem))
    }))
}

fn pick_level(app: &App, route: &GroupRoute, then: &OnPicked) -> Result<Action, Fault> {
    let levels = admin::models::thinking_levels(app, &route.model)?;
    if levels.is_empty() {
        return Ok(then(route.clone()));
    }
    let at = |thinking| then(GroupRoute { thinking, ..route.clone() });
    let levels = levels.into_iter().map(|level| (level.name(), "", at(Some(level))));
    Ok(Action::choose("Thinking", [(INHERIT.0, INHERIT.1, at(None))].into_iter().chain(levels)))
}

fn remark(model: &ModelChoice) -> String {
    match model {
        ModelChoice::Model(known) => {
            let window = known.context_window.map(figures::count);
            marks::dotted(window.into_iter().chain(models::price(known)))
        }
        ModelChoice::Login(_) => "through the runner's own sign-in".into(),
        ModelChoice::Alias { meaning, .. } => format!("an alias of {meaning}"),
        ModelChoice::Group(_) => "a group".into(),
    }
}
