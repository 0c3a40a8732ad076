//! `groups`.

mod flags;
mod show;

use muleteer_app::admin::groups::GroupEdit;
use muleteer_app::admin::settings::Edited;
use muleteer_app::{App, admin};
use muleteer_config::{Group, Scope};
use muleteer_core::{Fault, FaultKind};
use serde_json::json;

pub(crate) use self::flags::Flags;
use self::flags::{Command, Member, Name};
use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::{Paint, inline};

pub(super) fn run(
    Flags { command, project, global }: Flags,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let scope = project.then_some(Scope::Project).or(global.then_some(Scope::Global));
    let edit = |name: Name, edit| admin::groups::edit(app, &name.group, scope, edit);
    let switch = |Member { name, route }, enabled| edit(name, GroupEdit::Enable { route, enabled });
    let (verb, edited) = match command.unwrap_or(Command::List) {
        Command::List => {
            let groups = admin::groups::list(app, scope)?;
            return Ok(output
                .report_fields(&json!({ "groups": groups }), |paint| show::list(&groups, paint)));
        }
        Command::Show(name) => {
            let group = admin::groups::find(app, &name.group, scope)?;
            return Ok(output.report_fields(&group, |paint| show::group(&group, paint)));
        }
        Command::Create { name, models, strategy, fields } => (
            "created",
            edit(name, GroupEdit::Create(Group { strategy, routes: fields.routes(models) })),
        ),
        Command::Rename { name, new_name } => {
            ("renamed to", edit(name, GroupEdit::Rename { to: new_name }))
        }
        Command::Move(name) => {
            let nowhere = || {
                Fault::new(FaultKind::Usage, "the group has nowhere to go")
                    .hint("pass --project or --global")
            };
            ("placed", admin::groups::move_to(app, &name.group, scope.ok_or_else(nowhere)?))
        }
        Command::Delete(name) => ("deleted", edit(name, GroupEdit::Delete)),
        Command::Add { name, models, fields } => {
            ("changed", edit(name, GroupEdit::Add(fields.routes(models))))
        }
        Command::Remove(Member { name, route }) => {
            ("changed", edit(name, GroupEdit::Remove { route }))
        }
        Command::Reorder { member: Member { name, route }, position } => {
            ("changed", edit(name, GroupEdit::Reorder { route, position }))
        }
        Command::Enable(member) => ("changed", switch(member, true)),
        Command::Disable(member) => ("changed", switch(member, false)),
        Command::Import { file } => (
            "imported",
            admin::groups::import(app, file.as_deref(), scope.unwrap_or(Scope::Global)),
        ),
        Command::Reset => ("reset", admin::settings::reset(app, scope)),
    };
    let edited = edited?;
    output.notes(&edited.notices);
    Ok(output.report_fields(&edited, |paint| outcome(verb, &edited, app, paint)))
}

/// Says what was done, and then shows each group that it changed.
fn outcome(
    verb: &str,
    Edited { scope, file, groups, backup, .. }: &Edited,
    app: &App,
    paint: Paint,
) -> String {
    let names: Vec<_> = groups.iter().map(|name| format!("`{name}`")).collect();
    let file = file.display();
    let done = match backup {
        Some(backup) => format!("{verb} {file}; what it held is in {}", backup.display()),
        None if names.is_empty() => format!("{verb} no group"),
        None => format!("{verb} {} in {file}", names.join(", ")),
    };
    let current = admin::groups::list(app, Some(*scope)).unwrap_or_default();
    let shown = current.iter().filter(|group| groups.contains(&group.name));
    shown.fold(inline(&done) + "\n", |text, group| format!("{text}\n{}", show::group(group, paint)))
}
