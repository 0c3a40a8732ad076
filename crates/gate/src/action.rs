//! What the gate is asked.

use std::net::SocketAddr;
use std::path::Path;

/// What a tool call is about to do. Paths are absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Read a file, or list or search a folder.
    Read(&'a Path),
    /// Create or change a file.
    Write {
        /// The file.
        path: &'a Path,
        /// What is new in it.
        text: &'a str,
    },
    /// Run a shell command.
    Run(&'a str),
    /// Learn which keys a `.env` file has.
    ReadKeys(&'a Path),
    /// Set keys in a `.env` file.
    SetKeys {
        /// The file.
        path: &'a Path,
        /// The new lines.
        text: &'a str,
    },
    /// Get a page from the web.
    Fetch {
        /// All of its address.
        url: &'a str,
        /// The host in it.
        host: &'a str,
        /// Where the host leads. It is asked first with none, before the name is looked up.
        addresses: &'a [SocketAddr],
    },
    /// Send these words to the search backend.
    Search(&'a str),
    /// Call a tool of an MCP server.
    Call {
        /// As JSON.
        arguments: &'a str,
        /// It may change things.
        mutates: bool,
        /// It may reach other machines.
        uses_network: bool,
    },
    /// Load a skill.
    Load {
        /// Its name.
        skill: &'a str,
        /// Its file.
        path: &'a Path,
    },
    /// Run a child of this agent type.
    Spawn(&'a str),
    /// Tell the user something.
    Note,
}

/// What an allowed action may do to files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It changes none.
    Reads,
    /// It may change some.
    Mutates,
}
