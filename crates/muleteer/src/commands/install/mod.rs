//! `install`: Muleteer inside Claude Code and pi.

mod bundle;
mod claude;
mod json;
mod pi;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use muleteer_app::App;
use muleteer_core::{Fault, FaultKind};
use serde::Serialize;
use serde_json::json;

use crate::exit::Exit;
use crate::show::paint::{Paint, escape};
use crate::show::{Output, table};

/// What hosts call the server, the skill and the extension.
const NAME: &str = "muleteer";

#[derive(Debug, Args)]
pub(crate) struct Flags {
    /// The program to set up
    host: HostProgram,
    /// Install for this project, instead of for all of yours
    #[arg(long)]
    project: bool,
    /// Remove what was installed
    #[arg(long, aliases = ["uninstall", "remove"])]
    undo: bool,
}

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
enum HostProgram {
    Claude,
    Pi,
}

#[derive(Serialize)]
struct FileOutcome {
    #[serde(serialize_with = "lossy")]
    path: PathBuf,
    action: FileAction,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum FileAction {
    Created,
    Updated,
    Unchanged,
    Removed,
    /// The file holds something that the user wrote.
    Kept,
}

pub(super) fn run(flags: Flags, app: &App, output: Output) -> Result<Exit, Fault> {
    let Flags { host, project, undo } = flags;
    let program = if undo { None } else { Some(program(app, project, output)?) };
    let files = match host {
        HostProgram::Claude => claude::sync(app, project, program.as_deref())?,
        HostProgram::Pi => pi::sync(app, project, program.as_deref())?,
    };
    let scope = if project { "project" } else { "global" };
    let fields = json!({ "host": host, "scope": scope, "files": files });
    Ok(output
        .report_fields(&fields, |paint| list(&files, paint) + &advice(host, project, undo, &files)))
}

/// The command with which the host is to start Muleteer.
fn program(app: &App, project: bool, output: Output) -> Result<String, Fault> {
    let unnameable = |why: String| {
        Fault::new(FaultKind::Workspace, format!("cannot name this program to the host: {why}"))
    };
    let own = std::env::current_exe().and_then(|own| own.canonicalize());
    let own = own.map_err(|error| unnameable(error.to_string()))?;
    let on_path = app.environment().program(NAME);
    let path = match on_path.filter(|found| found.canonicalize().is_ok_and(|found| found == own)) {
        // A project's files are shared with people who keep it elsewhere.
        Some(_) if project => NAME.into(),
        // A package manager's link outlives an upgrade, and the file behind it does not.
        Some(link) => link,
        None if project => {
            output.note(&format!(
                "this program is not the `{NAME}` on the PATH, so the project's files name its \
                 place on this machine; put it on the PATH and install again before you share them"
            ));
            own
        }
        None => own,
    };
    path.into_os_string().into_string().map_err(|_| unnameable("its path is not UTF-8".to_owned()))
}

fn list(files: &[FileOutcome], paint: Paint) -> String {
    let row = |FileOutcome { path, action }: &FileOutcome| {
        let (word, remark) = match action {
            FileAction::Created => (paint.green("created"), ""),
            FileAction::Updated => (paint.green("updated"), ""),
            FileAction::Removed => (paint.green("removed"), ""),
            FileAction::Unchanged => (paint.dim("unchanged"), ""),
            FileAction::Kept => (paint.yellow("kept"), " (it holds your changes)"),
        };
        [word, format!("{}{remark}", escape(&path.to_string_lossy()))]
    };
    let rows: Vec<_> = files.iter().map(row).collect();
    table::align(&rows).into_iter().map(|line| line + "\n").collect()
}

fn advice(host: HostProgram, project: bool, undo: bool, files: &[FileOutcome]) -> String {
    let (name, first_use) = match host {
        HostProgram::Claude => {
            ("claude", "restart Claude Code, and ask it to run one of your workflows")
        }
        HostProgram::Pi => ("pi", "restart pi or type /reload, and try /orchestrator"),
    };
    let (this, other) = if project { (" --project", "without") } else { ("", "with") };
    match (undo, files) {
        (true, []) => {
            format!("nothing is installed there; if it is elsewhere, try {other} --project\n")
        }
        (true, _) => String::new(),
        (false, _) => format!("{first_use}\nto undo this: muleteer install {name}{this} --undo\n"),
    }
}

fn no_home(variable: &str) -> Fault {
    Fault::new(FaultKind::Settings, "there is no folder to install in: HOME is not set")
        .hint(format!("set HOME or {variable}, or pass --project"))
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
