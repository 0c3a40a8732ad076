//! The process outside the sandbox, which sets it up and clears up after it.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher as _, RandomState};
use std::io::{self, Write as _};
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt as _;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::protocol::{self, Variables};
use crate::server::{self, Brief};
use crate::{Confinement, Level, seatbelt};

pub(crate) const ROLE: &str = "--sandbox-keeper";

/// What Muleteer tells the keeper.
#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) means: Means,
    pub(crate) confinement: Confinement,
    pub(crate) variables: Variables,
}

/// A level, and the program that gives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Means {
    #[default]
    None,
    Landlock,
    Seatbelt,
    Bubblewrap(PathBuf),
}

impl Means {
    pub(crate) fn level(&self) -> Level {
        match self {
            Self::None => Level::None,
            Self::Landlock => Level::Landlock,
            Self::Seatbelt => Level::Seatbelt,
            Self::Bubblewrap(_) => Level::Bubblewrap,
        }
    }
}

/// A private temporary folder, made only if it is needed and removed with the step.
pub(crate) struct Scratch {
    parent: PathBuf,
    made: Option<PathBuf>,
}

impl Scratch {
    pub(crate) fn path(&mut self) -> io::Result<&Path> {
        let path = match self.made.take() {
            Some(path) => path,
            None => {
                let name = format!("muleteer-{:016x}", RandomState::new().hash_one(()));
                let path = self.parent.join(name);
                DirBuilder::new().mode(0o700).create(&path).map_err(about(&path))?;
                path
            }
        };
        Ok(self.made.insert(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.made.as_ref().map(fs::remove_dir_all);
    }
}

/// Starts a keeper that reads its order from stdin, and ends everything when that closes.
pub(crate) fn command(helper: &Path, socket: UnixStream) -> Command {
    let mut command = Command::new(helper);
    command.arg(ROLE).env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(OwnedFd::from(socket)).stderr(Stdio::piped());
    command
}

/// The error of a keeper that printed `said` and gave up.
pub(crate) fn complaint(said: &[u8]) -> io::Error {
    let said = String::from_utf8_lossy(said);
    io::Error::other(said.lines().next().unwrap_or("it ended without saying why"))
}

/// The running program, even if an upgrade or a command has since replaced its file.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub(crate) fn main() -> io::Result<ExitCode> {
    // In a session of its own, it outlives a signal to Muleteer's group.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let Order { means, confinement, variables } = protocol::from_stdin()?;
    let temp = variables.path("TMPDIR").and_then(|temp| temp.canonicalize().ok());
    let mut scratch = Scratch { parent: temp.unwrap_or_else(|| "/tmp".into()), made: None };
    let mut brief = Brief { variables, ..Brief::default() };
    let mut command = enclose(&means, &confinement, &mut brief, &mut scratch)?;
    let brief = protocol::line(&brief)?;
    command.arg(server::ROLE).env_clear().stdin(Stdio::piped());
    let mut child = command.spawn().map_err(about(command.get_program().as_ref()))?;
    // If it has already failed, it has said why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&brief));

    let child = Pid::from_child(&child);
    // Elsewhere only the server can find the commands, and it sees the socket close.
    if cfg!(target_os = "linux") {
        std::thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            let _ = kill_process(child, Signal::KILL);
        })?;
    }
    // Orphans come to this process, and are buried on the way.
    while wait(WaitOptions::empty()).is_ok_and(|ended| ended.is_none_or(|(id, _)| id != child)) {}
    kill_descendants();
    Ok(ExitCode::SUCCESS)
}

/// The command that starts the server under `means`.
fn enclose(
    means: &Means,
    confinement: &Confinement,
    brief: &mut Brief,
    scratch: &mut Scratch,
) -> io::Result<Command> {
    let layout = |brief: &Brief| Layout::of(confinement, &brief.variables);
    match means {
        Means::None => Ok(Command::new(own_program()?)),
        Means::Seatbelt => {
            let mut command = Command::new(seatbelt::PROGRAM);
            let (mut layout, program) = (layout(brief), own_program()?);
            layout.reveal(&program);
            layout.permit(scratch.path()?);
            brief.variables.set("TMPDIR", scratch.path()?);
            command.arg("-p").arg(seatbelt::profile(&layout, confinement)).arg(program);
            Ok(command)
        }
        #[cfg(target_os = "linux")]
        Means::Landlock => {
            super::linux::prepare(layout(brief), confinement, brief, scratch)?;
            Ok(Command::new(own_program()?))
        }
        #[cfg(target_os = "linux")]
        Means::Bubblewrap(program) => {
            super::bubblewrap::command(program, layout(brief), confinement, brief, scratch)
        }
        #[cfg(not(target_os = "linux"))]
        Means::Landlock | Means::Bubblewrap(_) => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Each child that dies hands its own children to this process, until there are none.
fn kill_descendants() {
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
        [ROLE, server::ROLE].iter().any(|role| line.ends_with(format!("\0{role}\0").as_bytes()))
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
