//! The entry point of the processes that the sandbox starts. Their first argument names their role.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[cfg(target_os = "linux")]
use crate::linux::overmounts;
use crate::{GitReview, git_review, keeper, server};

/// Runs this process's role and gives its exit code, if the sandbox started it.
///
/// The program given to [`Sandbox::new`](crate::Sandbox::new) must call this before it starts any
/// thread, since restrictions bind only the calling thread.
pub fn helper(review: GitReview) -> Option<ExitCode> {
    let done = match std::env::args_os().nth(1)?.to_str()? {
        keeper::ROLE => keeper::main(),
        server::ROLE => server::main(),
        git_review::ROLE => git_review::main(review),
        #[cfg(target_os = "linux")]
        overmounts::ROLE => overmounts::trial(),
        _ => return None,
    };
    Some(done.unwrap_or_else(|error| {
        // Muleteer reports this line as the reason that the sandbox did not start.
        let _ = writeln!(io::stderr(), "{error}");
        ExitCode::FAILURE
    }))
}

/// The running program, even if an upgrade or a command has since replaced its file.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Puts `path` in front of an error's message.
pub(crate) fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
