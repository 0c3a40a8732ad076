//! A command's output, in bounded memory and bounded disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use muleteer_core::Redactor;

use super::escapes::Escapes;
use crate::job::Context;

const HEAD: usize = 10 << 10;
/// Larger, because builds and tests end with what matters.
const TAIL: usize = 20 << 10;
const MAX_LOG: usize = 64 << 20;

/// Keeps the two ends of an output, and logs all of it once it outgrows them.
pub(super) struct Capture<'a> {
    context: &'a Context,
    escapes: Escapes,
    redactor: Redactor,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// How many bytes fell between the two.
    omitted: usize,
    log: Option<Log>,
}

/// A file of output that `read` can open.
pub(super) struct Log {
    pub(super) path: PathBuf,
    /// Closed when it is full, or when the disk is.
    file: Option<File>,
    length: usize,
}

impl<'a> Capture<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let (escapes, redactor) = (Escapes::default(), context.secrets.stream());
        Self {
            context,
            escapes,
            redactor,
            head: Vec::new(),
            tail: VecDeque::new(),
            omitted: 0,
            log: None,
        }
    }

    pub(super) fn push(&mut self, chunk: &[u8]) {
        // Codes go first, since one inside a key would hide it from the redactor.
        let clean = self.redactor.pass(&self.escapes.strip(chunk), false);
        self.keep(&clean);
    }

    pub(super) fn finish(mut self) -> String {
        let held = self.redactor.pass(&[], true);
        self.keep(&held);
        let Self { mut head, tail, omitted, log, .. } = self;
        if omitted > 0 {
            let line = head.iter().filter(|&&byte| byte == b'\n').count() + 1;
            let advice = match log {
                Some(Log { path, file, length }) => {
                    let part = if file.is_some() {
                        "them".to_owned()
                    } else {
                        format!("the first {length} bytes")
                    };
                    format!("Read or grep {part} in {}, from offset={line}", path.display())
                }
                None => "Send the output to a file to see them".to_owned(),
            };
            head.extend(format!("\n[{omitted} bytes are left out here. {advice}.]\n").bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into_owned()
    }

    fn keep(&mut self, bytes: &[u8]) {
        if let Some(log) = &mut self.log {
            log.append(bytes);
        }
        let (early, late) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(TAIL);
        if excess > 0 && self.omitted == 0 {
            self.log = self.context.shell.log(&self.context.gate).ok();
            if let Some(log) = &mut self.log {
                log.append(&self.head);
                log.append(self.tail.make_contiguous());
            }
        }
        self.tail.drain(..excess);
        self.omitted += excess;
    }
}

impl Log {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self { path, file: Some(file), length: 0 }
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        if self.length + bytes.len() <= MAX_LOG && file.write_all(bytes).is_ok() {
            self.length += bytes.len();
        } else {
            let _ = file.write_all(b"\n[The log is full. Later output is not kept.]\n");
            self.file = None;
        }
    }
}
