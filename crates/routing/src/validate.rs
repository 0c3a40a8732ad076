//! Finds the user's names that lead nowhere, before any step needs them.

use std::collections::BTreeSet;

use muleteer_config::{Binding, Program};
use muleteer_core::{Fault, FaultKind};

use crate::chain::{Controls, MODEL_VARIABLE, RUNNER_VARIABLE, SEQUENCE_VARIABLE};
use crate::names::{Author, Names, Target};
use crate::{RoutingContext, runners};

pub(crate) fn all(
    names: &Names,
    controls: &Controls,
    context: &RoutingContext,
) -> Result<(), Fault> {
    permission(names, controls, context)?;
    aliases(names, context)?;
    programs(names, context)?;
    let mut loop_free = BTreeSet::new();
    for group in names.settings.groups.keys() {
        group_loops(names, &mut vec![group], &mut loop_free)?;
    }

    let model_flag = if context.overrides.group.is_some() { "--group" } else { "--model" };
    let overrides = [
        (&controls.flags, "--runner", model_flag),
        (&controls.variables, RUNNER_VARIABLE, MODEL_VARIABLE),
    ];
    for (binding, runner_source, model_source) in overrides {
        if let Some(runner) = &binding.runner {
            runners::find(runner, &context.runners)
                .map_err(|fault| given_in(runner_source, fault))?;
        }
        if let Some(model) = &binding.model {
            check_override(names, model).map_err(|fault| given_in(model_source, fault))?;
        }
    }
    Ok(())
}

/// Refuses flags and variables if `allow_overrides` is false.
fn permission(names: &Names, controls: &Controls, context: &RoutingContext) -> Result<(), Fault> {
    let settings = &names.settings;
    let switches = [
        (controls.program.allow_overrides, &["programs", &context.program, "allow_overrides"][..]),
        (controls.default.allow_overrides, &["programs", Program::DEFAULT, "allow_overrides"]),
        (settings.allow_overrides, &["allow_overrides"]),
    ];
    let Some((Some(false), path)) = switches.into_iter().find(|(allowed, _)| allowed.is_some())
    else {
        return Ok(());
    };

    let flags = &context.overrides;
    let overrides = [
        ("--runner", flags.runner.is_some()),
        ("--model", flags.model.is_some()),
        ("--group", flags.group.is_some()),
        ("--alias", !flags.aliases.is_empty()),
        ("--thinking", flags.thinking.is_some()),
        ("--sequence", controls.sequence_flag.is_some()),
        (RUNNER_VARIABLE, controls.variables.runner.is_some()),
        (MODEL_VARIABLE, controls.variables.model.is_some()),
        (SEQUENCE_VARIABLE, controls.sequence_variable.is_some()),
    ];
    let Some((refused, _)) = overrides.into_iter().find(|&(_, given)| given) else { return Ok(()) };
    let fault =
        Fault::new(FaultKind::Settings, format!("`allow_overrides = false` refuses {refused}"));
    Err(settings.at_setting(
        path,
        fault.hint(format!("run without {refused}, or choose the route in the settings")),
    ))
}

fn aliases(names: &Names, context: &RoutingContext) -> Result<(), Fault> {
    let check = |alias: &str| {
        if alias.is_empty() || alias.starts_with('#') || alias.trim() != alias {
            return Err(Fault::new(
                FaultKind::Usage,
                format!("an alias cannot be named `{alias}`"),
            )
            .hint("use a plain word, such as `opus`"));
        }
        names.resolve(alias, Author::User).map(drop)
    };
    for alias in context.overrides.aliases.keys() {
        check(alias).map_err(|fault| given_in("--alias", fault))?;
    }
    for alias in names.settings.aliases.keys() {
        check(alias).map_err(|fault| names.settings.at_setting(&["aliases", alias], fault))?;
    }
    Ok(())
}

fn programs(names: &Names, context: &RoutingContext) -> Result<(), Fault> {
    let settings = &names.settings;
    let at_setting =
        |table: &[&str], key, fault| settings.at_setting(&[table, &[key]].concat(), fault);
    let check_model = |table: &[&str], key, model: Option<&str>| {
        model
            .map_or(Ok(()), |model| names.resolve(model, Author::User).map(drop))
            .map_err(|f| at_setting(table, key, f))
    };
    // Another program's runner is no obstacle to this one, and may exist where that program is run.
    let check = |table: &[&str], program: &str, binding: &Binding| {
        let applies = program == context.program || program == Program::DEFAULT;
        if let Some(runner) = binding.runner.as_ref().filter(|_| applies) {
            runners::find(runner, &context.runners)
                .map_err(|fault| at_setting(table, "runner", fault))?;
        }
        check_model(table, "model", binding.model.as_deref())
    };

    for (name, program) in &settings.programs {
        check(&["programs", name], name, &program.binding())?;
        check_model(&["programs", name], "escalate", program.escalate.as_deref())?;
        for (role, binding) in &program.roles {
            check(&["programs", name, "roles", role], name, binding)?;
        }
    }
    for (index, rollout) in settings.rollouts.iter().enumerate() {
        check(&["rollouts", &index.to_string()], &rollout.program, &rollout.binding())?;
    }
    Ok(())
}

/// Looks below the last group of `trail` for one that is already on it. `loop_free` caches the groups that have passed.
fn group_loops<'a>(
    names: &'a Names,
    trail: &mut Vec<&'a str>,
    loop_free: &mut BTreeSet<&'a str>,
) -> Result<(), Fault> {
    let Some(&name) = trail.last().filter(|name| !loop_free.contains(*name)) else { return Ok(()) };
    for (index, route) in names.settings.groups[name].routes.iter().enumerate() {
        let Ok(Target::Group(inner, _)) = names.resolve(&route.model, Author::User) else {
            continue;
        };
        if trail.contains(&inner) {
            let fault = Fault::new(
                FaultKind::Settings,
                format!("groups form a loop: {} -> {inner}", trail.join(" -> ")),
            );
            let path = ["groups", name, "routes", &index.to_string(), "model"];
            return Err(names.settings.at_setting(&path, fault.hint("name a provider/model here")));
        }
        trail.push(inner);
        group_loops(names, trail, loop_free)?;
        trail.pop();
    }
    loop_free.insert(name);
    Ok(())
}

/// Settings may name a standard group ahead of its definition, but a command may not.
pub(crate) fn check_override(names: &Names, model: &str) -> Result<(), Fault> {
    match names.resolve(model, Author::User)? {
        Target::Undefined(group) => Err(names.unknown_group(group)),
        Target::Model(_) | Target::Group(..) | Target::Unserved(_) => Ok(()),
    }
}

fn given_in(source: &str, fault: Fault) -> Fault {
    Fault { kind: FaultKind::Usage, message: format!("{source}: {fault}"), ..fault }
}
