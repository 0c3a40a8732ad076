//! Changes to the settings. Each is checked against those that it finds once it holds the lock.

use std::path::PathBuf;

use muleteer_config::{
    Editor, Environment, Group, GroupRoute, Program, Scope, Settings, Sheet, Strategy,
};
use muleteer_core::{Fault, FaultKind, text};
use muleteer_routing::Context;
use serde::Serialize;

use crate::App;

/// A change to one group. A `route` is a position from 1, or the model of exactly one route.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names are the whole story")]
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

/// What an edit did. It has been saved.
#[derive(Clone, Debug, Serialize)]
pub struct Edited {
    /// The scope that was changed.
    pub scope: Scope,
    /// Its file.
    pub file: PathBuf,
    /// The groups that were changed, by their names now.
    pub groups: Vec<String>,
    /// Where a reset kept the old file.
    pub backup: Option<PathBuf>,
    /// What was left out, and what the user must still put right.
    pub notices: Vec<String>,
}

impl App {
    /// Changes a group in `scope`. Without one, a new group is global and any other is the one in use.
    pub fn edit_group(
        &self,
        name: &str,
        scope: Option<Scope>,
        edit: GroupEdit,
    ) -> Result<Edited, Fault> {
        let editor = self.users_editor()?;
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
            self.apply(sheet, settings, name, &edit)?;
            Ok(sheet.group(name).ok().and_then(|group| idle_weights(name, &group)))
        })?;
        let name = if let GroupEdit::Rename { to } = &edit { to } else { name };
        let mut edited = self.edited(&editor, scope, file, vec![name.to_owned()]);
        edited.notices.extend(notice);
        Ok(edited)
    }

    /// Changes one setting in the file that sets it now, or else in the global one. Gives that file.
    ///
    /// Empty text returns it to its default.
    pub fn change_setting(&self, path: &[&str], text: &str) -> Result<PathBuf, Fault> {
        let editor = self.users_editor()?;
        let setter = editor.settings()?.file_of(path);
        let is_own = setter.is_some() && setter == editor.path(Scope::Project).ok();
        let scope = if is_own { Scope::Project } else { Scope::Global };
        editor.edit(scope, |sheet, _| sheet.set(path, text))?;
        editor.path(scope)
    }

    /// Moves a group into `to` from the other scope.
    pub fn move_group(&self, name: &str, to: Scope) -> Result<Edited, Fault> {
        let editor = self.users_editor()?;
        let file = editor.path(to)?;
        editor.move_group(name, to)?;
        Ok(self.edited(&editor, to, file, vec![name.to_owned()]))
    }

    /// Empties the settings file that does not load, and keeps a copy of it.
    pub fn reset_settings(&self, only: Option<Scope>) -> Result<Edited, Fault> {
        let editor = self.users_editor()?;
        let (scope, backup) = editor.reset(only)?;
        let file = editor.path(scope).unwrap_or_default();
        Ok(Edited { backup: Some(backup), ..self.edited(&editor, scope, file, Vec::new()) })
    }

    fn apply(
        &self,
        sheet: &mut Sheet,
        settings: Settings,
        name: &str,
        edit: &GroupEdit,
    ) -> Result<(), Fault> {
        let others = |sheet: &Sheet, route: &str| {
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
                self.check_additions(settings, name, group, &group.routes)
            }
            GroupEdit::Rename { to } => sheet.rename(name, to),
            GroupEdit::Delete => sheet.delete(name),
            GroupEdit::Add(routes) => {
                routes.iter().try_for_each(|route| sheet.add(name, route))?;
                self.check_additions(settings, name, &sheet.group(name)?, routes)
            }
            GroupEdit::Remove { route } => sheet.arrange(name, &others(sheet, route)?.1),
            GroupEdit::Reorder { route, position } => {
                let (index, mut order) = others(sheet, route)?;
                if !(1..=order.len() + 1).contains(position) {
                    return Err(no_position(name, *position, order.len() + 1));
                }
                order.insert(position - 1, index);
                sheet.arrange(name, &order)
            }
            GroupEdit::Enable { route, enabled } => {
                sheet.set_enabled(name, others(sheet, route)?.0, *enabled)
            }
            GroupEdit::Replace { route, with } => {
                let (index, mut order) = others(sheet, route)?;
                sheet.add(name, with)?;
                order.insert(index, order.len() + 1);
                sheet.arrange(name, &order)?;
                let added = std::slice::from_ref(with);
                self.check_additions(settings, name, &sheet.group(name)?, added)
            }
            GroupEdit::Strategy(strategy) => sheet.set_strategy(name, *strategy),
        }
    }

    /// Refuses names that lead nowhere, and loops. A missing key is no obstacle, since it may be set later.
    fn check_additions(
        &self,
        mut settings: Settings,
        name: &str,
        group: &Group,
        added: &[GroupRoute],
    ) -> Result<(), Fault> {
        const TRIAL: &str = "\0";
        settings.groups.insert(name.to_owned(), group.clone());
        settings.programs.clear();
        settings.rollouts.clear();
        // An alias may be waiting for a group that has yet to be made.
        let groups = &settings.groups;
        settings.aliases.retain(|_, meaning| {
            meaning.strip_prefix('#').is_none_or(|group| groups.contains_key(group))
        });
        for GroupRoute { runner, model, .. } in added.iter().cloned() {
            settings.programs.insert(
                TRIAL.to_owned(),
                Program { runner, model: Some(model), ..Program::default() },
            );
            let context = Context { program: TRIAL.to_owned(), ..Context::default() };
            self.router(settings.clone(), &Environment::default(), context)?;
        }
        Ok(())
    }

    /// The edit is saved by now, so whatever is found wrong is only a notice.
    pub(super) fn edited(
        &self,
        editor: &Editor<'_>,
        scope: Scope,
        file: PathBuf,
        groups: Vec<String>,
    ) -> Edited {
        let other = scope.other();
        let (here, there) =
            (editor.groups(scope).unwrap_or_default(), editor.groups(other).unwrap_or_default());
        let twin = |name: &String| match here.contains_key(name) {
            true => format!("the project's `{name}` replaces the global one here"),
            false => format!("the {other} settings still have a group named `{name}`"),
        };
        let mut notices: Vec<_> =
            groups.iter().filter(|name| there.contains_key(*name)).map(twin).collect();
        let obstacle = |settings: Result<Settings, Fault>, place: &str| {
            let route =
                |settings| self.router(settings, &Environment::default(), Context::default());
            let fault = settings.and_then(route).err()?;
            Some(format!("no run can start{place} until this is corrected: {fault}"))
        };
        notices.extend(
            obstacle(editor.settings(), "")
                .or_else(|| obstacle(editor.global_settings(), " in other projects")),
        );
        Edited { scope, file, groups, backup: None, notices }
    }
}

fn idle_weights(name: &str, group: &Group) -> Option<String> {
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
