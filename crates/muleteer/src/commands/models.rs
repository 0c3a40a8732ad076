//! `models`.

use clap::Subcommand;
use muleteer_app::admin::models::ProviderReport;
use muleteer_app::{App, admin};
use muleteer_config::KnownModel;
use muleteer_core::{Fault, text};

use crate::exit::Exit;
use crate::process;
use crate::show::paint::{Paint, inline};
use crate::show::table::tabulate;
use crate::show::{Output, figures, minute};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List models, with their windows and prices. Asks a provider if its list is over a day old
    List {
        /// Only those whose provider/model holds this text
        filter: Option<String>,
    },
    /// Ask providers for their models now. Exits 1 if any does not answer
    Refresh {
        /// Only this provider
        provider: Option<String>,
    },
}

pub(super) fn run(command: Option<Command>, app: &App, output: Output) -> Result<Exit, Fault> {
    let runtime = process::runtime()?;
    match command.unwrap_or(Command::List { filter: None }) {
        Command::List { filter } => {
            let filter = filter.unwrap_or_default();
            let found = runtime.block_on(admin::models::list(app, &filter))?;
            note_failures(&found.providers, output);
            Ok(output.report_fields(&found, |paint| list(&found.models, &filter, paint)))
        }
        Command::Refresh { provider } => {
            let found = runtime.block_on(admin::models::refresh(app, provider.as_deref()))?;
            note_failures(&found.providers, output);
            let (answered, failed): (Vec<_>, Vec<_>) =
                found.providers.iter().partition(|one| one.error.is_none());
            let line = |one: &&ProviderReport| {
                format!("{}: {}\n", inline(&one.name), text::counted(one.models, "model"))
            };
            let printed = output.report_fields(&found, |_| answered.iter().map(line).collect());
            Ok(printed.and(Exit::ok_if(failed.is_empty())))
        }
    }
}

fn note_failures(providers: &[ProviderReport], output: Output) {
    for ProviderReport { name, fetched_at, error, .. } in providers {
        let Some(fault) = error else { continue };
        output.note(&match fetched_at {
            Some(at) => {
                format!("{fault}; keeping its list of {}", minute(*at))
            }
            None => format!("{fault}; check [providers.{name}], or name its models there yourself"),
        });
    }
}

fn list(models: &[KnownModel], filter: &str, paint: Paint) -> String {
    if models.is_empty() {
        let next = match filter {
            "" => "`muleteer doctor` says which providers are set up",
            _ => "`muleteer models` lists them all",
        };
        return format!("no model was found; {next}\n");
    }
    let unknown = || paint.dim("-");
    let row = |known: &KnownModel| {
        let tokens = |count: Option<u64>| count.map_or_else(unknown, figures::count);
        let price = known.price.map(|price| format!("${} / ${}", price.input, price.output));
        [
            inline(&known.model),
            tokens(known.context_window),
            tokens(known.max_output_tokens),
            price.unwrap_or_else(unknown),
            if known.combo { "combo" } else { "" }.to_owned(),
        ]
    };
    tabulate(
        ["MODEL", "WINDOW", "OUTPUT", "IN / OUT PER 1M", "KIND"],
        models.iter().map(row),
        paint,
    )
}
