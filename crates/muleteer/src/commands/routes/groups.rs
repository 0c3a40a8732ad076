//! `groups`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser as _};
use clap::{Args, Subcommand, value_parser};
use muleteer_app::App;
use muleteer_app::routes::{Edited, GroupEdit, GroupReport, Readiness, RouteReport};
use muleteer_config::{Group, GroupRoute, Scope, Strategy, strategy_name};
use muleteer_core::{Fault, FaultKind, Thinking, text};
use serde_json::json;

use super::{report, tabulate};
use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::{Paint, inline};

const STRATEGIES: [Strategy; 3] = [Strategy::Priority, Strategy::Random, Strategy::RoundRobin];

#[derive(Debug, Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Use this project's settings, which needs trust
    #[arg(long, global = true, conflicts_with = "global", help_heading = "Scope")]
    project: bool,
    /// Use your own settings. With neither flag, a new group goes there, and any other is the one in use
    #[arg(long, global = true, help_heading = "Scope")]
    global: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the groups, each as ready, degraded or unusable
    List,
    /// Show a group's routes, and what is wrong with any
    Show(Name),
    /// Make a group
    Create {
        #[command(flatten)]
        name: Name,
        /// Its routes, in order: each provider/model, an alias or #group
        #[arg(value_name = "MODEL")]
        models: Vec<String>,
        /// How a step chooses among them
        #[arg(long, default_value = "priority", value_parser = one_of(STRATEGIES, strategy_name))]
        strategy: Strategy,
        #[command(flatten)]
        fields: Fields,
    },
    /// Rename a group, and the references to it in the same file
    Rename {
        #[command(flatten)]
        name: Name,
        /// Its new name
        #[arg(value_parser = bare)]
        new_name: String,
    },
    /// Move a group to the scope that --project or --global names
    Move(Name),
    /// Delete a group
    Delete(Name),
    /// Add routes to the end of a group
    Add {
        #[command(flatten)]
        name: Name,
        /// provider/model, an alias or #group
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Remove a route from a group
    Remove(Member),
    /// Move a route within its group
    Reorder {
        #[command(flatten)]
        member: Member,
        /// Its new position, from 1
        position: usize,
    },
    /// Put a disabled route back into use
    Enable(Member),
    /// Keep a route in its group, but out of use
    Disable(Member),
    /// Add the groups of a model-groups.json, or Pi Multi-Orchestrator's pools
    Import {
        /// The file [default: those where these tools keep them]
        file: Option<PathBuf>,
    },
    /// Empty a settings file that does not load, and keep a backup of it
    Reset,
}

#[derive(Debug, Args)]
struct Name {
    /// The group's name
    #[arg(value_parser = bare)]
    group: String,
}

#[derive(Debug, Args)]
struct Member {
    #[command(flatten)]
    name: Name,
    /// The route's model, or its position as `groups show` numbers it
    route: String,
}

#[derive(Debug, Args)]
struct Fields {
    /// The agent loop of these routes [default: inherited]
    #[arg(long, visible_alias = "harness", value_name = "NAME")]
    runner: Option<String>,
    /// Their thinking level [default: inherited]
    #[arg(long, value_name = "LEVEL", value_parser = one_of(Thinking::ALL, Thinking::name))]
    thinking: Option<Thinking>,
    /// The share of each under the random strategy
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    weight: u32,
}

impl Fields {
    fn routes(self, models: Vec<String>) -> Vec<GroupRoute> {
        let Self { runner, thinking, weight } = self;
        let route =
            |model| GroupRoute { runner: runner.clone(), model, thinking, weight, enabled: true };
        models.into_iter().map(route).collect()
    }
}

pub(super) fn run(
    Arguments { command, project, global }: Arguments,
    app: &App,
    output: Output,
) -> Result<Exit, Fault> {
    let scope = project.then_some(Scope::Project).or(global.then_some(Scope::Global));
    let edit = |name: Name, edit| app.edit_group(&name.group, scope, edit);
    let switch = |Member { name, route }, enabled| edit(name, GroupEdit::Enable { route, enabled });
    let (verb, edited) = match command {
        Command::List => {
            let groups = app.groups(scope)?;
            return Ok(report(output, &json!({ "groups": groups }), |paint| list(&groups, paint)));
        }
        Command::Show(name) => {
            let group = app.group(&name.group, scope)?;
            return Ok(report(output, &group, |paint| show(&group, paint)));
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
            ("placed", app.move_group(&name.group, scope.ok_or_else(nowhere)?))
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
        Command::Import { file } => {
            ("imported", app.import_groups(file.as_deref(), scope.unwrap_or(Scope::Global)))
        }
        Command::Reset => ("reset", app.reset_settings(scope)),
    };
    let edited = edited?;
    edited.notices.iter().for_each(|notice| output.note(notice));
    Ok(report(output, &edited, |paint| confirm(verb, &edited, app, paint)))
}

/// What was done, and then each group as it now stands.
fn confirm(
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
    let standing = app.groups(Some(*scope)).unwrap_or_default();
    let shown = standing.iter().filter(|group| groups.contains(&group.name));
    shown.fold(inline(&done) + "\n", |text, group| format!("{text}\n{}", show(group, paint)))
}

fn list(groups: &[GroupReport], paint: Paint) -> String {
    if groups.is_empty() {
        return "no groups yet; make one with `muleteer groups create NAME MODEL...`\n".to_owned();
    }
    let row = |group: &GroupReport| {
        let enabled = group.routes.iter().filter(|route| route.enabled);
        let models: Vec<_> = enabled.map(|route| route.model.as_str()).collect();
        [
            inline(&group.name),
            status(group.status, paint),
            scope(group),
            strategy_name(group.strategy).to_owned(),
            text::headline(&inline(&models.join(", ")), 60),
        ]
    };
    tabulate(["GROUP", "STATUS", "SCOPE", "STRATEGY", "ROUTES"], groups.iter().map(row), paint)
}

fn show(group: &GroupReport, paint: Paint) -> String {
    let (name, strategy) = (paint.bold(&inline(&group.name)), strategy_name(group.strategy));
    let heading =
        format!("{name}: {}, {}, {strategy}\n", status(group.status, paint), scope(group));
    if group.routes.is_empty() {
        return format!(
            "{heading}it has no routes; add one with `muleteer groups add {} MODEL`\n",
            inline(&group.name)
        );
    }
    let row = |(index, route): (usize, &RouteReport)| {
        [
            (index + 1).to_string(),
            inline(&route.model),
            route.runner.as_deref().map(inline).unwrap_or_default(),
            route.thinking.map(|level| level.to_string()).unwrap_or_default(),
            if group.strategy == Strategy::Random {
                route.weight.to_string()
            } else {
                String::new()
            },
            match (&route.problem, &route.warning) {
                _ if !route.enabled => paint.dim("disabled"),
                (Some(problem), _) => paint.red(&inline(problem)),
                (None, Some(warning)) => paint.yellow(&inline(warning)),
                (None, None) => paint.green("ready"),
            },
        ]
    };
    let headings = ["#", "MODEL", "RUNNER", "THINKING", "WEIGHT", "STATUS"];
    heading + &tabulate(headings, group.routes.iter().enumerate().map(row), paint)
}

fn scope(group: &GroupReport) -> String {
    format!("{}{}", group.scope, if group.replaced { " (replaced)" } else { "" })
}

fn status(status: Readiness, paint: Paint) -> String {
    match status {
        Readiness::Ready => paint.green("ready"),
        Readiness::Degraded => paint.yellow("degraded"),
        Readiness::Unusable => paint.red("unusable"),
    }
}

/// Takes `#name` for `name`, since that is how models refer to a group.
fn bare(name: &str) -> Result<String, std::convert::Infallible> {
    Ok(name.strip_prefix('#').unwrap_or(name).to_owned())
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl clap::builder::TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name))
        .try_map(move |given| all.into_iter().find(|&one| name(one) == given).ok_or("not a choice"))
}
