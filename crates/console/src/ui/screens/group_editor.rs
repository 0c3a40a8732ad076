//! The editor of one group's routes. Every change is saved at once.

use muleteer_app::admin::groups::{GroupEdit, GroupReport, RouteReport};
use muleteer_app::{App, admin};
use muleteer_config::{GroupRoute, Strategy};
use muleteer_core::{Fault, FaultKind};
use ratatui::style::Stylize as _;
use ratatui::text::Span;

use super::groups::{GroupRef, overridden, status};
use super::{marks, route_picker};
use crate::ui::action::{Action, Binding, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, row};

const STRATEGIES: [(Strategy, &str); 3] = [
    (Strategy::Priority, "the first healthy route"),
    (Strategy::Random, "drawn by weight for each step"),
    (Strategy::RoundRobin, "each step starts one further down"),
];

impl GroupRef {
    pub(super) fn editor(self) -> Screen {
        Screen::new(self.name.clone(), "Routes", move |context| self.routes(&context.app))
    }

    fn routes(&self, app: &App) -> Result<Page, Fault> {
        let group = admin::groups::find(app, &self.name, Some(self.scope))?;
        let columns = [
            Column::number("#"),
            Column::text("MODEL"),
            Column::word("RUNNER"),
            Column::word("THINKING"),
            Column::number("WEIGHT"),
            Column::word("STATUS"),
        ];
        let scope = if admin::settings::has_project_scope(app)? {
            self.scope.to_string()
        } else {
            String::new()
        };
        let facts = marks::dotted([scope, group.strategy.name().to_owned()]);
        let target = self.clone();
        let add = route_picker::pick(&self.name, move |route| {
            let target = target.clone();
            Action::work(move |context| {
                let done =
                    target.edit(&context.app, "Saved", GroupEdit::Add(vec![route.clone()]))?;
                Ok(Action::Select(route_id(&route)).then(done))
            })
        });
        let strategies = STRATEGIES.map(|(strategy, remark)| {
            (strategy.name(), remark, self.save(GroupEdit::Strategy(strategy)))
        });
        Ok(Page::rows(columns, (0..group.routes.len()).map(|index| self.route(&group, index)))
            .header([Paragraph::with_lead(vec![status(&group).bold(), "  ".into()], facts)])
            .header(overridden(&group))
            .empty("It has no routes yet. Press a to add one.")
            .on('a', "add", add)
            .on('s', "strategy", Action::choose("Strategy", strategies)))
    }

    fn route(&self, group: &GroupReport, index: usize) -> Row {
        let (report, position) = (&group.routes[index], index + 1);
        let (old, is_random) = (written(report), group.strategy == Strategy::Random);
        // By name if that is enough, since the file may change while a dialog is open.
        let is_alone = group.routes.iter().filter(|other| other.model == old.model).count() == 1;
        let route = if is_alone { old.model.clone() } else { position.to_string() };
        let (status, why) = match (&report.problem, &report.warning) {
            (problem, _) if !report.enabled => ("disabled".dim(), problem.clone()),
            (Some(problem), _) => ("unusable".red(), Some(problem.clone())),
            (None, Some(warning)) => ("doubtful".yellow(), Some(warning.clone())),
            (None, None) => ("ready".green(), None),
        };
        let inherited = |own: Option<String>| own.map_or_else(|| "inherit".dim(), Span::raw);
        let shift = |key, label, position: usize| {
            let edit = GroupEdit::Reorder { route: route.clone(), position };
            let is_possible = (1..=group.routes.len()).contains(&position);
            is_possible.then(|| Binding::new(key, label, self.save(edit)))
        };
        let switch = GroupEdit::Enable { route: route.clone(), enabled: !old.enabled };
        let remove = self.save(GroupEdit::Remove { route: route.clone() }).confirmed(
            format!("Remove {}?", old.model),
            format!("It leaves `{}`. Space would only put it out of use.", self.name),
        );
        row![route_id(&old);
            position.to_string(),
            old.model.clone().bold(),
            inherited(old.runner.clone()),
            inherited(old.thinking.map(|level| level.to_string())),
            if is_random { old.weight.to_string() } else { String::new() },
            status,
        ]
        .detail(why.map(Paragraph::note))
        .on('d', "remove", remove)
        .on(' ', if old.enabled { "disable" } else { "enable" }, self.save(switch))
        .bind(shift('J', "down", position + 1))
        .bind(shift('K', "up", index))
        .on('e', "change", self.clone().replace(route.clone(), &old))
        .bind(is_random.then(|| Binding::new('w', "weight", self.clone().weigh(route, old))))
    }

    fn replace(self, route: String, &GroupRoute { weight, enabled, .. }: &GroupRoute) -> Action {
        route_picker::pick(&self.name.clone(), move |new| {
            let with = GroupRoute { weight, enabled, ..new };
            self.save(GroupEdit::Replace { route: route.clone(), with })
        })
    }

    fn weigh(self, route: String, old: GroupRoute) -> Action {
        let title = format!("The weight of {}", old.model);
        Action::ask(title, old.weight.to_string(), move |context, text| {
            let weight = text.parse().ok().filter(|&weight| weight > 0).ok_or_else(|| {
                Fault::new(FaultKind::Usage, format!("`{text}` is not a whole number above zero"))
            })?;
            let with = GroupRoute { weight, ..old.clone() };
            self.edit(&context.app, "Saved", GroupEdit::Replace { route: route.clone(), with })
        })
    }

    fn save(&self, edit: GroupEdit) -> Action {
        let group = self.clone();
        Action::work(move |context| group.edit(&context.app, "Saved", edit.clone()))
    }
}

fn written(route: &RouteReport) -> GroupRoute {
    let RouteReport { runner, model, thinking, weight, enabled, .. } = route.clone();
    GroupRoute { runner, model, thinking, weight, enabled }
}

/// The selection follows a route as it moves.
fn route_id(GroupRoute { runner, model, thinking, .. }: &GroupRoute) -> String {
    format!("{runner:?} {model} {thinking:?}")
}
