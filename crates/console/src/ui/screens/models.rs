//! The models that providers offer.

use std::sync::Arc;

use muleteer_app::admin;
use muleteer_app::admin::groups::GroupEdit;
use muleteer_app::admin::models::ProviderReport;
use muleteer_config::{GroupRoute, KnownModel};
use muleteer_core::Fault;
use muleteer_core::text::counted;
use ratatui::style::Stylize as _;

use super::marks;
use crate::figures;
use crate::ui::UiContext;
use crate::ui::action::{Action, Screen, choice};
use crate::ui::page::{Column, Page, Paragraph, Source, row};

const COLUMNS: [Column; 5] = [
    Column::text("MODEL"),
    Column::number("WINDOW"),
    Column::number("OUTPUT").optional(),
    Column::number("IN / OUT PER 1M"),
    Column::text("IN GROUPS").optional(),
];

pub(super) fn screen() -> Screen {
    Screen::new("Models", "Models", page)
}

pub(super) fn price(known: &KnownModel) -> Option<String> {
    known.price.map(|price| format!("${} / ${}", price.input, price.output))
}

fn page(context: &UiContext) -> Result<Page, Fault> {
    let report = context.runtime.block_on(admin::models::list(&context.app, ""))?;
    let groups = admin::settings::load(&context.app)?.groups;
    let line = move |known: &KnownModel| {
        let holders = groups.iter().filter(|(_, group)| {
            group.routes.iter().any(|route| route.enabled && route.model == known.model)
        });
        row![&known.model;
            format!("{}{}", known.model, if known.combo { " (combo)" } else { "" }),
            marks::known(known.context_window.map(figures::count)),
            marks::known(known.max_output_tokens.map(figures::count)),
            marks::known(price(known)),
            holders.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "),
        ]
        .on('a', "add to a group", add_to_group(known.model.as_str().into()))
    };
    let refresh = Action::background("Asking the providers", |context| {
        let report = context.runtime.block_on(admin::models::refresh(&context.app, None))?;
        match report.providers.into_iter().find_map(|provider| provider.error) {
            Some(fault) => Err(fault),
            None => Ok(Action::Done(format!("Found {}.", counted(report.models.len(), "model")))),
        }
    });
    Ok(Page::table(COLUMNS, report.models, line)
        .header(report.providers.iter().map(provider))
        .empty("No provider has listed a model. A route may still name one as provider/model.")
        .on('r', "ask the providers", refresh)
        .source(Source::Probe))
}

fn provider(ProviderReport { name, models, fetched_at, error }: &ProviderReport) -> Paragraph {
    let lead = format!("{name}  ").bold();
    match (error, fetched_at.map(marks::when)) {
        (Some(fault), Some(at)) => {
            Paragraph::with_lead(lead, format!("stale since {at}: {fault}").yellow())
        }
        (Some(fault), None) => Paragraph::with_lead(lead, fault.message.clone().red()),
        (None, at) => {
            let listed = at.map(|at| format!("listed {at}")).unwrap_or_default();
            Paragraph::with_lead(lead, marks::dotted([counted(*models, "model"), listed]).dim())
        }
    }
}

fn add_to_group(model: Arc<str>) -> Action {
    Action::Open(Screen::dialog(format!("Add {model} to"), move |context| {
        let groups =
            admin::groups::list(&context.app, None)?.into_iter().filter(|group| !group.replaced);
        let choices = groups.map(|group| {
            let (name, model) = (group.name.clone(), model.to_string());
            let add = Action::work(move |context| {
                let route = GroupRoute::of(model.clone());
                admin::groups::edit(&context.app, &name, None, GroupEdit::Add(vec![route]))?;
                Ok(Action::Done(format!("Added it to `{name}`.")))
            });
            (group.name, counted(group.routes.len(), "route"), add)
        });
        Ok(choice(choices).empty("There is no group yet. Make one under Groups."))
    }))
}
