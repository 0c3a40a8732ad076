//! Compatibility with pi-runner: a launch takes from `pi-runner/.env` whatever its flags leave
//! unset.
//!
//! What to run, and where, is fixed when the run starts. The rest is read again for each pass.

mod file;
mod settings;
pub(crate) mod status;

use std::path::Path;

use muleteer_core::{Fault, FaultKind};
use muleteer_script::Workflows;
use serde_json::{Map, Value};

use self::file::EnvFile;
pub(crate) use self::settings::Inputs;
pub use self::status::{DryRun, dry_run};
use crate::App;
use crate::run::{Choices, Job, Launch, RunNaming, workflows};

/// A workflow as the command line asked for it.
#[derive(Debug)]
pub struct RunRequest {
    /// A path or a name. Without one, `pi-runner/.env` must name it.
    pub workflow: Option<String>,
    /// The script's `args`.
    pub args: Option<Value>,
    pub choices: Choices,
    pub simulate: bool,
}

/// Turns `request` into a launch. Under `pi-runner/.env`, this also names a run that has no name.
pub fn launch(app: &App, request: RunRequest, naming: &mut RunNaming) -> Result<Launch, Fault> {
    let RunRequest { workflow, mut args, mut choices, simulate } = request;
    let file = EnvFile::find(app).map(|path| EnvFile::read(app, &path)).transpose()?;
    let given = workflow.as_deref();
    let Some(file) = file.filter(|file| given.is_none_or(|given| applies_to(app, file, given)))
    else {
        let workflow = workflow.ok_or_else(|| no_workflow(app))?;
        let job = Job::Workflow { workflow, args };
        return Ok(Launch { job, cwd: app.place.cwd.clone(), choices, simulate });
    };

    let root = file.root()?;
    let script = match given {
        Some(given) => Some(Workflows::of(&app.library()).find(given)?.path),
        None => file.existing("WORKFLOW", &root)?,
    };
    let script = script.ok_or_else(|| {
        let fault = no_workflow(app);
        Fault {
            message: format!("{fault}, and pi-runner/.env sets no PI_RUNNER_WORKFLOW"),
            ..fault
        }
    })?;
    let cwd = file.existing("CWD", &root)?.unwrap_or(root);

    let bound = |setting| file.text(setting).map(str::to_owned);
    let range = &mut choices.range;
    for (end, setting) in [(&mut range.from, "FROM"), (&mut range.until, "UNTIL")] {
        *end = end.take().or_else(|| bound(setting));
    }
    range.open_ends_named_all();
    choices.operation.worktree |= file.is_on("WORKTREE")? && !simulate;
    choices.operation.env_file = Some(file.path);
    name_run(naming, args.get_or_insert_with(|| Map::new().into()));
    let job = Job::Workflow { workflow: script.to_string_lossy().into_owned(), args };
    Ok(Launch { job, cwd, choices, simulate })
}

fn no_workflow(app: &App) -> Fault {
    let names = Vec::from_iter(workflows::list(app).into_keys());
    let hint = match names.as_slice() {
        [] => "give a script's path, or its name in .claude/workflows".to_owned(),
        names => format!("give a script's path, or choose from: {}", names.join(", ")),
    };
    Fault::new(FaultKind::Usage, "no workflow is given").hint(hint)
}

/// The file's settings are for the script that it names, and for any if it names none.
fn applies_to(app: &App, file: &EnvFile, workflow: &str) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    file.text("WORKFLOW").is_none_or(|named| {
        let named = file.root().ok().and_then(|root| real(&root.join(named)));
        Workflows::of(&app.library()).find(workflow).is_ok_and(|given| real(&given.path) == named)
    })
}

/// Copies a given run name into the script's `lessonId` and `id`, or else takes the name from them.
fn name_run(naming: &mut RunNaming, args: &mut Value) {
    if let (Some(name), Value::Object(fields)) = (&naming.name, &mut *args) {
        for field in ["lessonId", "id"] {
            fields.entry(field).or_insert_with(|| name.as_str().into());
        }
    }
    let from_args = ["lessonId", "id", "run"].into_iter().find_map(|field| args[field].as_str());
    naming.name.get_or_insert_with(|| from_args.unwrap_or("run").to_owned());
}
