//! Records when this process dies, even of `kill -9`.
//!
//! A command that a kill cut off never reported its changes. The time of death separates those from
//! the user's later changes.

use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, io};

/// A shell that creates a file once its input closes. Dropping it ends the shell first.
pub(super) struct ExitWatch(Child);

impl ExitWatch {
    pub(super) fn start(mark: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(mark);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r line; : > \"$0\""]).arg(mark).env_clear().current_dir("/");
        // A separate process group keeps the shell from signals to this process's group.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self)
    }
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
