//! The `bash` tool.

mod capture;
mod escapes;
mod log;
mod sandbox_hint;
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

use self::capture::{Capture, OutputFilter};
use self::log::{LogFile, LogWriter};
pub(crate) use self::shell::Shell;
use crate::arguments::Arguments;
use crate::context::ToolContext;
use crate::disk::FileVersion;
use crate::tool::{Invocation, Result, Tool};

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

fn parse(arguments: Arguments<'_>, _: &ToolContext) -> Result<Box<dyn Invocation>> {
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
impl Invocation for Bash {
    fn action(&self) -> Action<'_> {
        Action::Run(&self.command)
    }

    fn subject(&self) -> &str {
        &self.command
    }

    async fn run(self: Box<Self>, context: Arc<ToolContext>) -> Result<ToolOutput> {
        let ran = if self.background {
            self.run_in_background(&context).await
        } else {
            self.run_to_end(&context).await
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
    async fn run_to_end(&self, context: &Arc<ToolContext>) -> io::Result<ToolOutput> {
        let command = self.command.clone();
        let viewed = context.blocking(move |context| {
            let paths = context.gate.files_viewed_by(&command).into_iter();
            Vec::from_iter(paths.map(|path| (FileVersion::at(&path), path)))
        });
        let viewed = viewed.await;
        let mut capture = Capture::new(context);
        let mut record = |chunk: &[u8]| capture.push(chunk);
        let mut process = shell::spawn(context, &self.command).await?;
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

        // The process group is gone at once, unless the command left something running.
        let _ =
            tokio::time::timeout(LINGER, context.shell.spawn_command(process.drain(|_| {}))).await;

        let output = capture.finish().await;
        if !viewed.is_empty() {
            let output = output.clone();
            let note_viewed = move |context: &ToolContext| {
                for (before, path) in viewed {
                    context.seen.saw_printed(&path, before, &output);
                }
            };
            context.blocking(note_viewed).await;
        }
        Ok(match ending {
            Some(ending) => {
                let advice = sandbox_hint::for_failure(&output, context).await;
                let message =
                    format!("{}\n{ending}\n{}", output.trim_end(), advice.unwrap_or_default());
                ToolOutput { exit_code, ..ToolOutput::error(message.trim_matches('\n')) }
            }
            None if output.trim().is_empty() => ToolOutput::text("[No output]"),
            None => ToolOutput::text(output),
        })
    }

    async fn run_in_background(&self, context: &Arc<ToolContext>) -> io::Result<ToolOutput> {
        let (log, mut filter) =
            (LogFile::create(context.clone()).await?, OutputFilter::new(&context.secrets));
        let mut process = shell::spawn(context, &self.command).await?;
        let (path, group) = (log.path.display(), process.group());
        let message = format!(
            "Started. Its output goes to {path}, which you can read. To stop it: kill -- -{group}"
        );
        context.shell.spawn_command(async move {
            let mut log = LogWriter::start(async { Ok(log) });
            let mut record = |chunk: &[u8]| log.append(filter.pass(chunk));
            let status = process.exit(&mut record).await;
            let ending = failure(status).unwrap_or_else(|| "[Exit code 0]".to_owned());
            record(format!("\n{ending}\n").as_bytes());
            process.drain(record).await;
        });
        Ok(ToolOutput::text(message))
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
