//! Ends a step's processes, even if Muleteer itself is killed.
//!
//! A watcher process reads the list of the step's process groups from a pipe. However that pipe
//! closes, it kills them. Where there is a `/proc`, it then kills each process that has the step's
//! marker in its environment, which finds daemons that left their group.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// The sweep repeats because a process may fork before its signal arrives.
const WATCHER: &str = r#"
trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
for round in 1 2 3 4 5 6 7 8 9 10; do
  marked=$(grep -lsF "$1=" /proc/[0-9]*/environ)
  [ -n "$marked" ] || break
  for file in $marked; do file=${file%/environ}; kill -s KILL "${file#/proc/}"; done
done
"#;

pub(super) struct Reaper {
    /// The name of a variable. Being unique, it survives beside that of a run inside this one.
    marker: String,
    path: OsString,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    groups: Vec<Pid>,
    watcher: Option<(Child, PipeWriter)>,
}

impl Reaper {
    /// The watcher looks for `grep` in the system's folders, and then on `path`.
    pub(super) fn new(path: Option<&OsStr>) -> Arc<Self> {
        let marker = format!("MULETEER_STEP_{}_{:016X}", std::process::id(), fastrand::u64(..));
        let path = [OsStr::new("/usr/bin:/bin"), path.unwrap_or_default()].join(OsStr::new(":"));
        Arc::new(Self { marker, path, state: Mutex::default() })
    }

    pub(super) fn marker(&self) -> &str {
        &self.marker
    }

    /// Starts the watcher, unless it is running. A command may have killed it.
    pub(super) fn watch(&self) -> io::Result<()> {
        let mut state = self.state();
        if state.watcher.as_mut().is_some_and(|(watcher, _)| matches!(watcher.try_wait(), Ok(None)))
        {
            return Ok(());
        }
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", WATCHER, "muleteer-watcher", &self.marker])
            .env_clear()
            .env("PATH", &self.path);
        // In a group of its own, it outlives a signal to Muleteer's.
        command
            .process_group(0)
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        state.watcher = Some((command.spawn()?, writer));
        state.publish();
        Ok(())
    }

    pub(super) fn adopt(&self, group: Pid) {
        let mut state = self.state();
        state.groups.push(group);
        state.publish();
    }

    pub(super) fn holds(&self, group: Pid) -> bool {
        self.state().groups.contains(&group)
    }

    /// Kills `group` and forgets it, so that its number is never signalled again.
    pub(super) fn kill(&self, group: Pid) {
        let mut state = self.state();
        if let Some(index) = state.groups.iter().position(|known| *known == group) {
            let _ = kill_process_group(state.groups.swap_remove(index), Signal::KILL);
            state.publish();
        }
    }

    /// Kills every group and sets off the sweep, which is over when the watcher that it gives exits.
    pub(super) fn dismiss(&self) -> Option<Child> {
        // Starting a process needs the runtime, and this may be a drop that comes after it.
        if tokio::runtime::Handle::try_current().is_ok() {
            let _ = self.watch();
        }
        let mut state = self.state();
        for group in state.groups.drain(..) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        state.publish();
        state.watcher.take().map(|(watcher, _pipe)| watcher)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn publish(&mut self) {
        if let Some((_, pipe)) = &mut self.watcher {
            let groups: Vec<String> =
                self.groups.iter().map(|group| group.as_raw_pid().to_string()).collect();
            // A watcher that has died is replaced before the next command, and at the end.
            let _ = pipe.write_all((groups.join(" ") + "\n").as_bytes());
        }
    }
}
