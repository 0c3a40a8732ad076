//! Keys and header values: where each comes from, and how to fetch it.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretString};

use crate::Environment;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_POLL: Duration = Duration::from_millis(5);
const COMMAND_OUTPUT_BYTES: u64 = 16 * 1024;

/// A value that must not be shown.
#[derive(Clone, Debug)]
pub(crate) enum Secret {
    /// The parts, joined.
    Text(Vec<SecretPart>),
    /// What a shell command prints. It is run when first needed, and only once.
    Command { line: SecretString, output: Arc<OnceLock<Result<SecretString, Unavailable>>> },
}

#[derive(Clone, Debug)]
pub(crate) enum SecretPart {
    Literal(SecretString),
    Variable(String),
}

/// Why a secret has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unavailable {
    /// This variable is not set.
    Unset(String),
    /// A sentence that says what else is wrong.
    Broken(String),
}

impl Secret {
    pub(crate) fn literal(text: &str) -> Self {
        Self::Text(vec![SecretPart::Literal(text.into())])
    }

    pub(crate) fn variable(name: &str) -> Self {
        Self::Text(vec![SecretPart::Variable(name.to_owned())])
    }

    pub(crate) fn command(line: &str) -> Self {
        Self::Command { line: line.into(), output: Arc::default() }
    }

    /// The variables that the secret reads.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        let parts = match self {
            Self::Text(parts) => parts.as_slice(),
            Self::Command { .. } => &[],
        };
        parts.iter().filter_map(|part| match part {
            SecretPart::Variable(name) => Some(name.as_str()),
            SecretPart::Literal(_) => None,
        })
    }

    /// The value, unless finding it would mean running a command.
    pub(crate) fn peek(
        &self,
        environment: &Environment,
    ) -> Result<Option<SecretString>, Unavailable> {
        match self {
            Self::Text(_) => self.fetch(environment).map(Some),
            Self::Command { output, .. } => output.get().cloned().transpose(),
        }
    }

    /// The value, fit for an HTTP header.
    pub(crate) fn fetch(&self, environment: &Environment) -> Result<SecretString, Unavailable> {
        match self {
            Self::Text(parts) => {
                let text: Result<String, _> =
                    parts.iter().map(|part| part.text(environment)).collect();
                one_line(&text?, self.variables().next().unwrap_or("the value"))
            }
            Self::Command { line, output } => {
                let fetch = || match run(line.expose_secret(), environment) {
                    Ok(printed) => one_line(&printed, "what its command printed"),
                    Err(error) => Err(Unavailable::Broken(format!("its command failed: {error}"))),
                };
                output.get_or_init(fetch).clone()
            }
        }
    }
}

impl SecretPart {
    fn text<'a>(&'a self, environment: &'a Environment) -> Result<&'a str, Unavailable> {
        match self {
            Self::Literal(text) => Ok(text.expose_secret()),
            Self::Variable(name) => {
                environment.get(name).map(str::trim).ok_or_else(|| Unavailable::Unset(name.clone()))
            }
        }
    }
}

/// Whether a shell would take `name` as the name of a variable.
pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn one_line(text: &str, subject: &str) -> Result<SecretString, Unavailable> {
    match text.trim() {
        "" => Err(Unavailable::Broken(format!("{subject} is blank"))),
        text if text.contains(char::is_control) => {
            Err(Unavailable::Broken(format!("{subject} holds a line break or a control character")))
        }
        text => Ok(text.into()),
    }
}

fn run(line: &str, environment: &Environment) -> io::Result<String> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", line])
        .env_clear()
        .envs(environment.iter())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let deadline = Instant::now() + COMMAND_TIMEOUT;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other(format!(
                "it took more than {} seconds",
                COMMAND_TIMEOUT.as_secs()
            )));
        }
        thread::sleep(COMMAND_POLL);
    }
    let status = child.wait()?;
    let Some(stdout) = child.stdout.filter(|_| status.success()) else {
        return Err(io::Error::other(status.to_string()));
    };

    // A password manager may leave a daemon that holds the pipe open, so take only what is there.
    rustix::io::ioctl_fionbio(&stdout, true)?;
    let mut printed = Vec::new();
    match stdout.take(COMMAND_OUTPUT_BYTES).read_to_end(&mut printed) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => String::from_utf8(printed).map_err(|_| io::Error::other("it did not print text")),
    }
}
