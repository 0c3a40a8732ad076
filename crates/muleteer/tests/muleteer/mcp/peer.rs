//! A program that is spoken to in lines of JSON: the server, a client of it, or pi.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

use crate::bed::eventually;

/// Only a failing test ever waits it out.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Dropping a peer kills its process.
pub(crate) struct Peer {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    /// What it has said that no test has asked for yet.
    pub(crate) unread: Vec<Value>,
}

impl Peer {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdin, stdout) = (child.stdin.take(), child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { child, stdin, lines, unread: Vec::new() }
    }

    pub(crate) fn send(&mut self, message: Value) {
        self.send_line(message.to_string().as_bytes());
    }

    pub(crate) fn send_line(&mut self, line: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// The first unread message that is `wanted`.
    #[track_caller]
    pub(crate) fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.unread.iter().position(&wanted) {
                return self.unread.remove(place);
            }
            let Ok(line) = self.lines.recv_timeout(TIMEOUT) else {
                panic!("the message never came, but these did: {}", Value::from(&self.unread[..]));
            };
            self.unread.push(serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line}")));
        }
    }

    /// Closes its input, and waits for it to leave.
    pub(crate) fn hang_up(mut self) -> ExitStatus {
        self.stdin = None;
        eventually("the peer to leave", || self.child.try_wait().unwrap())
    }

    pub(crate) fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
