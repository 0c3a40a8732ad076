//! `ui`.

use std::io::{self, IsTerminal as _};

use clap::Args;
use clap::builder::PossibleValuesParser;
use muleteer_app::App;
use muleteer_app::run::Pass;
use muleteer_console::ui::{self, UiContext};
use muleteer_core::{Fault, FaultKind};

use crate::exit::Exit;
use crate::process;
use crate::show::Output;

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// The section to open
    #[arg(default_value = "runs", value_parser = PossibleValuesParser::new(ui::sections()))]
    section: String,
}

pub(super) fn run(Flags { section }: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    if output.json || !output.stdout.terminal || !io::stdin().is_terminal() {
        let why = if output.json { "prints no JSON" } else { "needs a terminal" };
        return Err(Fault::new(FaultKind::Usage, format!("`ui` {why}; nothing was changed"))
            .hint("in a script, use `muleteer status`, `groups`, `stats` and the others"));
    }
    let runtime = process::runtime()?;
    let (root, trust) = (app.place().root.clone(), app.trust_once());
    // `--trust` applies to this project only.
    let detach = move |pass: &Pass| process::detach(pass, trust && pass.run().project == root);
    let context =
        UiContext { app: app.clone(), runtime: runtime.handle().clone(), detach: Box::new(detach) };
    let ending = ui::run(context, &section, output.stdout.colour);
    // A request for a provider's models may still be open.
    runtime.shutdown_background();
    Ok(match ending? {
        ui::CloseReason::Quit => Exit::Ok,
        ui::CloseReason::Interrupted => Exit::Interrupted,
    })
}
