//! Editing a group.

use muleteer_config::{Group, GroupRoute, Program, Scope, Settings, SettingsDocument, Strategy};
use muleteer_core::{Fault, FaultKind, text};
use muleteer_routing::RoutingContext;

use crate::App;
use crate::admin::settings;
use crate::admin::settings::Edited;

/// A change to one group. A `route` is a position from 1, or the model of exactly one route.
#[derive(Clone, Debug)]
pub enum GroupEdit {
    Create(Group),
    Rename { to: String },
    Delete,
    Add(Vec<GroupRoute>),
    Remove { route: String },
    Reorder { route: String, position: usize },
    Enable { route: String, enabled: bool },
    Replace { route: String, with: GroupRoute },
    Strategy(Strategy),
}

/// Changes a group in `scope`.
///
/// Without a scope, a new group is global, and an existing one is edited where steps would find it.
pub fn edit(app: &App, name: &str, scope: Option<Scope>, edit: GroupEdit) -> Result<Edited, Fault> {
    let editor = settings::users_editor(app)?;
    let is_new = matches!(edit, GroupEdit::Create(_));
    let scope = match scope {
        Some(scope) => scope,
        None if !is_new && editor.groups(Scope::Project)?.contains_key(name) => Scope::Project,
        None => Scope::Global,
    };
    let file = editor.path(scope)?;
    if !is_new {
        editor.check_scope(name, scope)?;
    }
    let notice = editor.edit(scope, |sheet, settings| {
        apply(app, sheet, settings, name, &edit)?;
        Ok(sheet.group(name).ok().and_then(|group| unused_weights(name, &group)))
    })?;
    let name = if let GroupEdit::Rename { to } = &edit { to } else { name };
    let mut edited = settings::edited(app, &editor, scope, file, vec![name.to_owned()]);
    edited.notices.extend(notice);
    Ok(edited)
}

/// Moves a group into `to` from the other scope.
pub fn move_to(app: &App, name: &str, to: Scope) -> Result<Edited, Fault> {
    let editor = settings::users_editor(app)?;
    let file = editor.path(to)?;
    editor.move_group(name, to)?;
    Ok(settings::edited(app, &editor, to, file, vec![name.to_owned()]))
}

fn apply(
    app: &App,
    sheet: &mut SettingsDocument,
    settings: Settings,
    name: &str,
    edit: &GroupEdit,
) -> Result<(), Fault> {
    let locate = |sheet: &SettingsDocument, route: &str| {
        let group = sheet.group(name)?;
        let index = find_route(name, &group, route)?;
        Ok::<_, Fault>((
            index,
            Vec::from_iter((0..group.routes.len()).filter(|&other| other != index)),
        ))
    };
    match edit {
        GroupEdit::Create(group) => {
            sheet.create(name, group)?;
            check_additions(app, settings, name, group, &group.routes)
        }
        GroupEdit::Rename { to } => sheet.rename(name, to),
        GroupEdit::Delete => sheet.delete(name),
        GroupEdit::Add(routes) => {
            routes.iter().try_for_each(|route| sheet.add(name, route))?;
            check_additions(app, settings, name, &sheet.group(name)?, routes)
        }
        GroupEdit::Remove { route } => sheet.arrange(name, &locate(sheet, route)?.1),
        GroupEdit::Reorder { route, position } => {
            let (index, mut order) = locate(sheet, route)?;
            if !(1..=order.len() + 1).contains(position) {
                return Err(no_position(name, *position, order.len() + 1));
            }
            order.insert(position - 1, index);
            sheet.arrange(name, &order)
        }
        GroupEdit::Enable { route, enabled } => {
            sheet.set_enabled(name, locate(sheet, route)?.0, *enabled)
        }
        GroupEdit::Replace { route, with } => {
            let (index, mut order) = locate(sheet, route)?;
            sheet.add(name, with)?;
            order.insert(index, order.len() + 1);
            sheet.arrange(name, &order)?;
            let added = std::slice::from_ref(with);
            check_additions(app, settings, name, &sheet.group(name)?, added)
        }
        GroupEdit::Strategy(strategy) => sheet.set_strategy(name, *strategy),
    }
}

/// Refuses unknown names and loops. A missing key is accepted, since it may be set later.
fn check_additions(
    app: &App,
    mut settings: Settings,
    name: &str,
    group: &Group,
    added: &[GroupRoute],
) -> Result<(), Fault> {
    const TRIAL: &str = "\0";
    settings.groups.insert(name.to_owned(), group.clone());
    settings.programs.clear();
    settings.rollouts.clear();
    // An alias may name a group that the user has yet to create.
    let groups = &settings.groups;
    settings.aliases.retain(|_, meaning| {
        meaning.strip_prefix('#').is_none_or(|group| groups.contains_key(group))
    });
    for GroupRoute { runner, model, .. } in added.iter().cloned() {
        settings
            .programs
            .insert(TRIAL.to_owned(), Program { runner, model: Some(model), ..Program::default() });
        let context = RoutingContext { program: TRIAL.to_owned(), ..RoutingContext::default() };
        settings::plain_router(app, settings.clone(), context)?;
    }
    Ok(())
}

fn unused_weights(name: &str, group: &Group) -> Option<String> {
    (group.strategy != Strategy::Random && group.routes.iter().any(|route| route.weight != 1))
        .then(|| format!("`{name}` has weights, which count only under the random strategy"))
}

fn find_route(name: &str, group: &Group, route: &str) -> Result<usize, Fault> {
    let count = group.routes.len();
    if let Ok(position) = route.parse::<usize>() {
        let index = position.checked_sub(1).filter(|&index| index < count);
        return index.ok_or_else(|| no_position(name, position, count));
    }
    let matches: Vec<usize> =
        (0..count).filter(|&index| group.routes[index].model == route).collect();
    match matches[..] {
        [index] => Ok(index),
        [] => {
            Err(Fault::new(FaultKind::Usage, format!("group `{name}` has no route to `{route}`"))
                .suggest(route, group.routes.iter().map(|route| route.model.as_str())))
        }
        _ => Err(Fault::new(
            FaultKind::Usage,
            format!("group `{name}` has several routes to `{route}`"),
        )
        .hint(format!("give a position, as `muleteer groups show {name}` numbers them"))),
    }
}

fn no_position(name: &str, position: usize, count: usize) -> Fault {
    let routes = text::counted(count, "route");
    Fault::new(FaultKind::Usage, format!("group `{name}` has {routes}, and no position {position}"))
        .hint(format!("see the positions with `muleteer groups show {name}`"))
}
