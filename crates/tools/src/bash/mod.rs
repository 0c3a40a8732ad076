//! The `bash` tool.

mod blame;
mod capture;
mod escapes;
mod shell;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muleteer_core::ToolOutput;
use muleteer_gate::Action;
use serde_json::json;

use self::capture::Capture;
use self::escapes::Escapes;
pub(crate) use self::shell::Shell;
use crate::arguments::Arguments;
use crate::disk::Version;
use crate::job::{Context, Job, Result, Tool};

const DEFAULT_SECONDS: f64 = 300.0;
const MAX_SECONDS: f64 = 7_200.0;
const LINGER: Duration = Duration::from_millis(100);

pub(crate) static TOOL: Tool = Tool {
    name: "bash",
    aliases: &[],
    description: "Run a command in a new shell in the working directory, with no input or terminal. \
                  Background processes last until you finish.",
    parameters: || {
        json!({ "type": "object", "required": ["command"], "properties": {
            "command": { "type": "string" },
            "timeout": { "type": "number", "description": "Seconds, default 300" },
            "run_in_background": { "type": "boolean", "description": "Return at once, and log to a file" },
        }})
    },
    mutates: true,
    parse,
};

struct Bash {
    command: String,
    timeout: Duration,
    background: bool,
}

fn parse(arguments: Arguments<'_>, _: &Context) -> Result<Box<dyn Job>> {
    let command = arguments.text(&["command", "cmd"])?.into_owned();
    if command.trim().is_empty() {
        return Err("`command` is empty. Give the command to run.".to_owned());
    }
    let seconds = match arguments.number(&["timeout"])? {
        // Claude Code counts in milliseconds, and models keep that habit under either name.
        Some(given) if arguments.called_as == "Bash" || given > MAX_SECONDS => given / 1_000.0,
        given => given.unwrap_or(DEFAULT_SECONDS),
    };
    let timeout = Duration::from_secs_f64(seconds.min(MAX_SECONDS));
    Ok(Box::new(Bash { command, timeout, background: arguments.flag(&["run_in_background"])? }))
}

#[async_trait]
impl Job for Bash {
    fn action(&self) -> Action<'_> {
        Action::Run(&self.command)
    }

    fn subject(&self) -> &str {
        &self.command
    }

    async fn run(self: Box<Self>, context: Arc<Context>) -> Result<ToolOutput> {
        let ran = if self.background {
            self.start(&context).await
        } else {
            self.complete(&context).await
        };
        ran.map_err(|error| match error.kind() {
            io::ErrorKind::ArgumentListTooLong => {
                "The command is too long. Write it to a file, and run that.".to_owned()
            }
            io::ErrorKind::InvalidInput => {
                r"The command holds a NUL character. Write it as \0 for printf.".to_owned()
            }
            _ => format!(
                "Cannot run a shell in {}: {error}. Try once more, or report it.",
                context.cwd.display()
            ),
        })
    }
}

impl Bash {
    async fn complete(&self, context: &Context) -> io::Result<ToolOutput> {
        let viewed = context.gate.files_viewed_by(&self.command).into_iter();
        let viewed = Vec::from_iter(viewed.map(|path| (Version::at(&path), path)));
        let mut capture = Capture::new(context);
        let mut record = |chunk: &[u8]| capture.push(chunk);
        let mut process = context.shell.spawn(&self.command, &context.cwd, &context.gate).await?;
        let exit = tokio::time::timeout(self.timeout, process.exit(&mut record)).await;
        let exit_code = exit.as_ref().ok().and_then(|status| status.as_ref().ok()?.code());
        let ending = match exit {
            Ok(status) => failure(status),
            Err(_) => {
                process.stop(&mut record).await;
                let seconds = self.timeout.as_secs_f64();
                Some(format!(
                    "[Timed out after {seconds} seconds. Raise the timeout, or set run_in_background.]"
                ))
            }
        };

        // It is gone at once, unless it left something running.
        let _ = tokio::time::timeout(LINGER, context.shell.follow(process.drain(|_| {}))).await;

        let output = capture.finish();
        viewed.into_iter().for_each(|(before, path)| context.seen.printed(&path, before, &output));
        Ok(match ending {
            Some(ending) => {
                let confined = context.shell.is_confined().await;
                let confinement = confined.then(|| context.gate.confinement()).flatten();
                let advice = confinement.and_then(|it| blame::advice(&output, &it));
                let told =
                    format!("{}\n{ending}\n{}", output.trim_end(), advice.unwrap_or_default());
                ToolOutput { exit_code, ..ToolOutput::error(told.trim_matches('\n')) }
            }
            None if output.trim().is_empty() => ToolOutput::text("[No output]"),
            None => ToolOutput::text(output),
        })
    }

    async fn start(&self, context: &Context) -> io::Result<ToolOutput> {
        let (mut log, mut redactor) = (context.shell.log(&context.gate)?, context.secrets.stream());
        let mut process = context.shell.spawn(&self.command, &context.cwd, &context.gate).await?;
        let (path, group) = (log.path.display(), process.group());
        let told = format!(
            "Started. Its output goes to {path}, which you can read. To stop it: kill -- -{group}"
        );
        context.shell.follow(async move {
            let mut escapes = Escapes::default();
            let mut record =
                |chunk: &[u8]| log.append(&redactor.pass(&escapes.strip(chunk), false));
            let status = process.exit(&mut record).await;
            let ending = failure(status).unwrap_or_else(|| "[Exit code 0]".to_owned());
            record(format!("\n{ending}\n").as_bytes());
            process.drain(record).await;
        });
        Ok(ToolOutput::text(told))
    }
}

fn failure(status: io::Result<ExitStatus>) -> Option<String> {
    let status = match status {
        Ok(status) => status,
        Err(error) => return Some(format!("[Cut short: {error}]")),
    };
    match status.code() {
        Some(0) => None,
        Some(code) => Some(format!("[Exit code {code}]")),
        None => status.signal().map(|signal| format!("[Ended by signal {signal}]")),
    }
}
