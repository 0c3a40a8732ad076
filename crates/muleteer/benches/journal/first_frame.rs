//! How long `muleteer ui` takes to show the runs.

use std::fs::File;
use std::io::{self, Read as _, Write as _};
use std::os::fd::{FromRawFd as _, OwnedFd};
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

/// The time until `command` has drawn `landmark` on a terminal of 80×24. It is then told to quit.
pub(crate) fn time(mut command: Command, landmark: &str) -> io::Result<Duration> {
    let (mut screen, terminal) = open_terminal()?;
    command.stdin(terminal.try_clone()?).stdout(terminal);
    // Otherwise it would take its size from the terminal that the benchmark runs in.
    #[expect(unsafe_code, reason = "`setsid` is safe to call between fork and exec")]
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?))
    };
    let started = Instant::now();
    let mut child = command.spawn()?;
    // With no other handle to the terminal, a read fails if the child ends.
    drop(command);
    let (mut drawn, mut chunk) = (String::new(), [0; 8192]);
    while !drawn.contains(landmark) {
        match screen.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => drawn += &String::from_utf8_lossy(&chunk[..count]),
        }
    }
    let time = started.elapsed();
    screen.write_all(b"q")?;
    let _ = io::copy(&mut screen, &mut io::sink());
    child.wait().map(|_| time)
}

#[expect(
    unsafe_code,
    reason = "on success, `openpty` gives two descriptors that nothing else owns"
)]
fn open_terminal() -> io::Result<(File, OwnedFd)> {
    let mut size = libc::winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut outer, mut inner) = (0, 0);
    unsafe {
        match libc::openpty(&mut outer, &mut inner, null_mut(), null_mut(), &raw mut size) {
            0 => Ok((File::from_raw_fd(outer), OwnedFd::from_raw_fd(inner))),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
