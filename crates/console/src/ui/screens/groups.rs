//! The groups: listing, making, renaming, moving and deleting them.

use muleteer_app::admin::groups::{GroupEdit, GroupReport, Readiness};
use muleteer_app::admin::settings::Edited;
use muleteer_app::{App, admin};
use muleteer_config::{Group, Scope};
use muleteer_core::Fault;
use muleteer_core::text::counted;
use ratatui::style::Stylize as _;
use ratatui::text::Span;

use super::marks;
use crate::ui::action::{Action, Binding, ENTER, Screen};
use crate::ui::page::{Column, Page, Paragraph, Row, row};

/// The groups that a mission's roles use, if they are there.
const MISSION_GROUPS: [&str; 3] = ["investigation", "implementation", "verification"];

/// One definition of a group.
#[derive(Clone)]
pub(super) struct GroupRef {
    pub(super) name: String,
    pub(super) scope: Scope,
}

pub(super) fn screen() -> Screen {
    Screen::new("Groups", "Groups", |context| list(&context.app))
}

fn list(app: &App) -> Result<Page, Fault> {
    let (groups, is_trusted) =
        (admin::groups::list(app, None)?, admin::settings::has_project_scope(app)?);
    let mut rows = vec![Row::heading("For missions".bold())];
    for name in MISSION_GROUPS {
        let defined: Vec<_> = groups.iter().filter(|group| group.name == name).collect();
        rows.extend(defined.is_empty().then(|| undefined(name, is_trusted)));
        rows.extend(defined.into_iter().map(|group| line(group, is_trusted)));
    }
    let mut others =
        groups.iter().filter(|group| !MISSION_GROUPS.contains(&&*group.name)).peekable();
    rows.extend(others.peek().map(|_| Row::heading("Others".bold())));
    rows.extend(others.map(|group| line(group, is_trusted)));

    let columns = [
        Column::text("GROUP"),
        Column::word("STATUS"),
        Column::word("SCOPE"),
        Column::word("STRATEGY").optional(),
        Column::text("ROUTES"),
    ];
    let new = in_scope(is_trusted, |scope| {
        Action::ask("The new group's name", "", move |context, name| {
            GroupRef { name: bare(name), scope }.create(&context.app)
        })
    });
    Ok(Page::rows(columns, rows).on('n', "new", new))
}

fn undefined(name: &'static str, is_trusted: bool) -> Row {
    let create = in_scope(is_trusted, |scope| {
        Action::work(move |context| GroupRef { name: name.into(), scope }.create(&context.app))
    });
    row![name; name, "not set".dim(), "", "", ""]
        .detail([Paragraph::new("Until it is set, this role takes the mission's own route.".dim())])
        .on(ENTER, "create", create)
}

fn line(group: &GroupReport, is_trusted: bool) -> Row {
    let target = GroupRef { name: group.name.clone(), scope: group.scope };
    let enabled = || group.routes.iter().filter(|route| route.enabled);
    let models: Vec<_> = enabled().map(|route| route.model.as_str()).collect();
    let problems = enabled().filter_map(|route| {
        Some(marks::checked(false, format!("{}: {}", route.model, route.problem.as_ref()?)))
    });
    row![target.id();
        group.name.clone().bold(),
        status(group),
        if is_trusted { group.scope.to_string() } else { String::new() },
        group.strategy.name(),
        models.join(", "),
    ]
    .detail(overridden(group))
    .detail(problems)
    .on(ENTER, "edit", Action::Open(target.clone().editor()))
    .on('r', "rename", target.clone().rename())
    .bind(is_trusted.then(|| Binding::new('m', "move scope", target.clone().relocate())))
    .on('d', "delete", target.delete(group.routes.len()))
}

pub(super) fn status(group: &GroupReport) -> Span<'static> {
    match group.status {
        _ if group.replaced => "overridden".dim(),
        Readiness::Ready => "ready".green(),
        Readiness::Degraded => "degraded".yellow(),
        Readiness::Unusable if group.routes.is_empty() => "empty".yellow(),
        Readiness::Unusable => "unusable".red(),
    }
}

pub(super) fn overridden(group: &GroupReport) -> Option<Paragraph> {
    let why = || format!("this project has its own `{}`, which is used instead", group.name);
    group.replaced.then(|| Paragraph::note(why()))
}

/// Asks for the scope only where there is more than one.
fn in_scope(is_trusted: bool, action: impl Fn(Scope) -> Action) -> Action {
    if !is_trusted {
        return action(Scope::Global);
    }
    let scopes = [(Scope::Global, "for every project"), (Scope::Project, "for this project only")];
    Action::choose(
        "Scope",
        scopes.map(|(scope, remark)| (scope.to_string(), remark, action(scope))),
    )
}

/// Takes `#name` for `name`, since that is how routes refer to a group.
fn bare(name: &str) -> String {
    name.strip_prefix('#').unwrap_or(name).to_owned()
}

/// Says where an edit was saved, and shows what the user must still put right.
fn saved(app: &App, verb: &str, edited: Edited) -> Action {
    let done = Action::Done(format!("{verb} in {}.", marks::path(app, &edited.file)));
    done.with_notices(verb, edited.notices)
}

impl GroupRef {
    fn id(&self) -> String {
        format!("{} {}", self.scope, self.name)
    }

    pub(super) fn edit(&self, app: &App, verb: &str, edit: GroupEdit) -> Result<Action, Fault> {
        Ok(saved(app, verb, admin::groups::edit(app, &self.name, Some(self.scope), edit)?))
    }

    fn create(self, app: &App) -> Result<Action, Fault> {
        let done = self.edit(app, "Created", GroupEdit::Create(Group::default()))?;
        Ok(Action::Select(self.id()).then(Action::Open(self.editor())).then(done))
    }

    fn rename(self) -> Action {
        Action::ask(
            format!("Rename `{}` to", self.name),
            self.name.clone(),
            move |context, name| {
                let renamed = Self { name: bare(name), ..self.clone() };
                let edit = GroupEdit::Rename { to: renamed.name.clone() };
                Ok(Action::Select(renamed.id()).then(self.edit(&context.app, "Renamed", edit)?))
            },
        )
    }

    fn relocate(self) -> Action {
        let moved = Self { scope: self.scope.other(), ..self };
        let question = format!("Move `{}` to the {} scope?", moved.name, moved.scope);
        let effect = match moved.scope {
            Scope::Project => "Other projects will no longer have it.",
            Scope::Global => "Every project will have it.",
        };
        let work = Action::work(move |context| {
            let edited = admin::groups::move_to(&context.app, &moved.name, moved.scope)?;
            Ok(Action::Select(moved.id()).then(saved(&context.app, "Placed", edited)))
        });
        work.confirmed(question, effect)
    }

    fn delete(self, routes: usize) -> Action {
        let question = format!("Delete `{}`?", self.name);
        let effect =
            format!("It leaves the {} settings, with {}.", self.scope, counted(routes, "route"));
        Action::work(move |context| self.edit(&context.app, "Deleted", GroupEdit::Delete))
            .confirmed(question, effect)
    }
}
