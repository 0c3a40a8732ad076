//! What the gate is asked.

use std::net::SocketAddr;
use std::path::Path;

/// What a tool call is about to do. Paths are absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Read a file, or list or search a folder.
    Read(&'a Path),
    /// Create or change a file. `text` is what is new in it.
    Write { path: &'a Path, text: &'a str },
    /// Run a shell command.
    Run(&'a str),
    /// Learn which keys a `.env` file has.
    ReadKeys(&'a Path),
    /// Set keys in a `.env` file. `text` is the new lines.
    SetKeys { path: &'a Path, text: &'a str },
    /// Get a web page. The gate is asked first with no `addresses`, before `host` is looked up.
    Fetch { url: &'a str, host: &'a str, addresses: &'a [SocketAddr] },
    /// Send these words to the search backend.
    Search(&'a str),
    /// Call a tool of an MCP server. `arguments` is JSON.
    Call { arguments: &'a str, mutates: bool, uses_network: bool },
    /// Load a skill from its file.
    Load { skill: &'a str, path: &'a Path },
    /// Run a child of this agent type.
    Spawn(&'a str),
    /// Tell the user something.
    Note,
}

/// What an allowed action may do to files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Mutates,
}
