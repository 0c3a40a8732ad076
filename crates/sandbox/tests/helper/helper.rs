//! The smallest program that can be a sandbox's helper. Its review refuses `git stash`.

use std::process::ExitCode;

use muleteer_sandbox::GitCall;

fn review(call: &GitCall<'_>) -> Result<(), String> {
    match call.arguments.first() {
        Some(name) if name == "stash" => Err(format!("no stash in {}", call.cwd.display())),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    muleteer_sandbox::helper(review).unwrap_or(ExitCode::FAILURE)
}
