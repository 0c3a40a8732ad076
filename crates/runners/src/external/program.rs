//! What differs between programs: how one is started, and how its output reads.

use std::io;
use std::path::{Path, PathBuf};

use muleteer_config::Environment;
use muleteer_core::{Block, Model, Profile, Tokens};
use muleteer_wire::Request;
use serde_json::Value;
use tokio::process::Command;

use super::Report;

/// An agent program.
pub(crate) trait Program: Sync {
    /// Its names and its limits.
    fn profile(&self) -> Profile;

    fn package(&self) -> &'static Package;

    /// Sets `command` up so that the program has none of its own tools, and gives its standard input.
    fn prepare(&self, launch: &Launch<'_>, command: &mut Command) -> io::Result<String>;

    /// A reader for the output of one process.
    fn reader(&self) -> Box<dyn Reader>;
}

/// Where a program comes from.
#[derive(Debug)]
pub(crate) struct Package {
    /// As people call it.
    pub(crate) title: &'static str,
    pub(crate) command: &'static str,
    pub(crate) npm_name: &'static str,
    /// The version that the tests drive. An older one may ignore what keeps it from acting alone.
    pub(crate) oldest: [u32; 3],
    /// How a user signs in.
    pub(crate) sign_in: &'static str,
}

/// All that one process is started with.
pub(crate) struct Launch<'a> {
    pub(crate) model: &'a Model,
    /// The program reaches the model through its own sign-in, and `model` has no address.
    pub(crate) signs_in: bool,
    /// Its messages are fit for any program to send.
    pub(crate) request: Request<'a>,
    /// Where the step's tools work.
    pub(crate) cwd: &'a Path,
    /// The process's own folder, which goes when it does.
    pub(crate) folder: &'a Path,
    /// The address of the tool server.
    pub(crate) server: &'a str,
    /// The user's whole environment. The command starts with only its harmless part.
    pub(crate) environment: &'a Environment,
}

impl Launch<'_> {
    /// Writes a file in the process's folder.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(&path, content)?;
        Ok(path)
    }

    /// Hands the user's own values of these variables on.
    pub(crate) fn inherit(&self, names: &[&str], command: &mut Command) {
        command.envs(names.iter().filter_map(|name| Some((name, self.environment.path(name)?))));
    }
}

/// Reads a program's output, a line of JSON at a time.
pub(crate) trait Reader: Send + Sync {
    /// Gives nothing for a line that shows no progress.
    fn read(&mut self, line: &Value) -> Option<Event>;

    /// What the reply in hand has used so far.
    fn unfinished(&self) -> Tokens;
}

/// What a program reports.
#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    /// The reply is growing.
    Progress,
    /// More of the model's words or thoughts.
    Piece(String),
    /// It is about to ask the model, and offers these tools, by Muleteer's names for them.
    Offered(Vec<String>),
    /// The model finished a turn.
    Turn(Said),
    /// It has a result for the call with this id.
    Answered(String),
    /// It has nothing more to do.
    Settled,
    Failed(Report),
}

/// A turn as a program reports it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Said {
    pub(crate) blocks: Vec<Block>,
    pub(crate) tokens: Tokens,
    /// The token limit ended it.
    pub(crate) truncated: bool,
}

/// Raises `counts` to those in `usage`, whose `fields` are input, output, cache read and cache write.
pub(crate) fn tokens(counts: Tokens, usage: &Value, fields: [&str; 4]) -> Tokens {
    let [input, output, cache_read, cache_write] =
        fields.map(|field| usage[field].as_u64().unwrap_or_default());
    Tokens {
        input: input.max(counts.input),
        output: output.max(counts.output),
        cache_read: cache_read.max(counts.cache_read),
        cache_write: cache_write.max(counts.cache_write),
    }
}

/// A call's arguments as the transcript has them: an object, or else the text that the model wrote.
pub(crate) fn arguments(written: &str) -> Value {
    let parsed = serde_json::from_str(written).ok().filter(Value::is_object);
    parsed.unwrap_or_else(|| written.into())
}
