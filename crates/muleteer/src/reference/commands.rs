//! The reference of commands, from the help text.

use clap::{Arg, Command};

use super::{NOTICE, assert_current, table};
use crate::cli::help::GROUPS;
use crate::commands::manual;

/// A flag that so many commands have alike is described once.
const SHARED_BY: usize = 4;

#[test]
fn the_page_is_current() {
    let mut root = manual::public();
    root.build();
    let commands: Vec<_> = root.get_subcommands().flat_map(leaves).collect();
    let all: Vec<_> = commands.iter().flat_map(|command| arguments(command)).map(row).collect();
    let is_shared = |argument: &Arg| {
        let own = row(argument);
        !argument.is_positional() && all.iter().filter(|other| **other == own).count() >= SHARED_BY
    };

    let mut page = format!("# Commands\n\n{NOTICE}\n\n{}.\n", root.get_after_help().unwrap());
    let groups =
        GROUPS.map(|(purpose, names)| [purpose.to_owned(), format!("`{}`", names.join("`, `"))]);
    page += &table(["For", "Commands"], groups.into_iter());
    page += &table(
        ["Every command takes", "Meaning"],
        root.get_arguments().filter(|it| it.is_global_set()).map(row),
    );
    let mut described = Vec::new();
    for command in commands {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about = about.split("\n\n").map(|part| part.trim_end_matches('.')).collect::<Vec<_>>();
        page += &format!("\n## {}\n\n{}.\n", command.get_bin_name().unwrap(), about.join(". "));
        let (shared, own): (Vec<_>, Vec<_>) = arguments(command).partition(|it| is_shared(it));
        page += &table(["Argument", "Meaning"], own.into_iter().map(row));
        if !shared.is_empty() {
            let names: Vec<_> =
                shared.iter().map(|flag| format!("`--{}`", flag.get_long().unwrap())).collect();
            page += &format!("\n[Shared flags](#shared-flags): {}.\n", names.join(", "));
        }
        described.extend(shared.into_iter().map(row));
    }
    described.sort();
    described.dedup();
    page += &format!("\n## Shared flags\n{}", table(["Flag", "Meaning"], described.into_iter()));
    assert_current("commands.md", &page);
}

/// `command` and those under it, as far as they can be run.
fn leaves(command: &Command) -> Vec<&Command> {
    let under = command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let own = (!command.is_subcommand_required_set()).then_some(command);
    own.into_iter().chain(under.flat_map(leaves)).collect()
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_own = |id: &str| !["help", "json", "trust"].contains(&id);
    command.get_arguments().filter(move |it| !it.is_hide_set() && is_own(it.get_id().as_str()))
}

fn row(argument: &Arg) -> [String; 2] {
    let help = argument.get_help().unwrap_or_else(|| panic!("{argument} has no help"));
    let mut meaning = help.to_string();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if values.iter().any(|value| !meaning.contains(value)) {
            meaning += &format!(" ({})", values.join(", "));
        }
        if let [default] = argument.get_default_values() {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let aliases = argument.get_visible_aliases().unwrap_or_default();
    meaning.extend(aliases.iter().map(|alias| format!(" [alias: `--{alias}`]")));
    [format!("{short}`{argument}`"), meaning]
}
