//! This process's ancestors and descendants, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

use crate::{keeper, server};

/// A variable that is set in every agent's shell, so that a Muleteer started there can tell.
pub const INSIDE_A_STEP: &str = "MULETEER_STEP";

/// Kills children until none is left. A subreaper inherits the children of each one that dies.
pub(crate) fn kill_descendants() {
    while let Ok(ended) = wait(WaitOptions::NOHANG) {
        if ended.is_none() {
            let killed =
                children().into_iter().filter(|&child| kill_process(child, Signal::KILL).is_ok());
            // What is left belongs to another user, and waiting for it could last for ever.
            if killed.count() == 0 {
                return;
            }
            let _ = wait(WaitOptions::empty());
        }
    }
}

fn children() -> Vec<Pid> {
    let own = rustix::process::getpid();
    // Orphans come to the main thread. Only a kernel that keeps no list needs every process read.
    if let Ok(listed) = fs::read_to_string(format!("/proc/{own}/task/{own}/children")) {
        return listed.split_whitespace().filter_map(process_id).collect();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| process_id(entry.file_name().to_str()?));
    all.filter(|&id| parent(id) == Some(own)).collect()
}

/// Whether a step's command started this process, however it changed its environment or session.
pub fn is_inside_a_step() -> bool {
    let supervises = |id: Pid| {
        let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        [keeper::ROLE, server::ROLE]
            .iter()
            .any(|role| line.ends_with(format!("\0{role}\0").as_bytes()))
    };
    std::iter::successors(rustix::process::getppid(), |&id| parent(id)).any(supervises)
}

fn parent(id: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The name is in brackets and may hold anything. The state and the parent follow it.
    let fields = stat.rsplit(|&byte| byte == b')').next()?;
    process_id(str::from_utf8(fields).ok()?.split_whitespace().nth(1)?)
}

fn process_id(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
