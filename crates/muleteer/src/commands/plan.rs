//! `plan`, and `run --dry-run`.

use muleteer_app::{App, IoMap, Launch, Naming};
use muleteer_core::Fault;
use serde::Serialize;

use crate::exit::Exit;
use crate::show::{self, Output};

/// How to print a plan as text.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Steps { full: bool },
    Mermaid,
    IoMap,
}

#[derive(Serialize)]
struct Document<'a, P> {
    #[serde(flatten)]
    plan: P,
    #[serde(skip_serializing_if = "Option::is_none")]
    io_map: Option<&'a IoMap>,
}

pub(super) fn plan(app: &App, launch: &Launch, form: Form, output: Output) -> Result<Exit, Fault> {
    let plan = app.plan(launch)?;
    let io_map = matches!(form, Form::IoMap).then(|| plan.io_map());
    output.report(&Document { plan: plan.document(), io_map: io_map.as_ref() }, |paint| {
        match (&io_map, form) {
            (Some(map), _) => show::io_map::text(map, paint) + &show::plan::remarks(&plan, paint),
            (None, Form::Steps { full }) => show::plan::text(&plan, full, paint),
            (None, _) => show::plan::mermaid(&plan),
        }
    });
    Ok(Exit::Ok)
}

pub(super) fn dry_run(
    app: &App,
    launch: &Launch,
    naming: &Naming,
    output: Output,
) -> Result<Exit, Fault> {
    let dry = app.dry_run(launch, naming)?;
    output.report(&dry.plan.document(), |paint| show::plan::text(&dry.plan, false, paint));
    let (prompts, status) = (dry.prompts.display(), dry.status.display());
    output.note(&format!(
        "no model was called; the prompts are in {prompts}, and the status is in {status}"
    ));
    Ok(Exit::Ok)
}
