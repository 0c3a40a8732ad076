//! A command's output, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use muleteer_core::{Redactor, Secrets};

use super::escapes::Escapes;
use super::log::{LogFile, LogWriter};
use crate::context::ToolContext;

const HEAD_BYTES: usize = 10 << 10;
/// Larger than the head, because builds and tests end with what matters.
const TAIL_BYTES: usize = 20 << 10;

/// Takes escape codes and keys out of output, before any of it is cut or logged.
pub(super) struct OutputFilter {
    escapes: Escapes,
    redactor: Redactor,
}

impl OutputFilter {
    pub(super) fn new(secrets: &Secrets) -> Self {
        Self { escapes: Escapes::default(), redactor: secrets.stream() }
    }

    pub(super) fn pass(&mut self, chunk: &[u8]) -> Vec<u8> {
        // Codes go first, since one inside a key would hide it from the redactor.
        self.redactor.pass(&self.escapes.strip(chunk), false)
    }

    fn flush(&mut self) -> Vec<u8> {
        self.redactor.pass(&[], true)
    }
}

/// Keeps the two ends of an output, and logs all of it once it outgrows them.
pub(super) struct Capture<'a> {
    context: &'a Arc<ToolContext>,
    filter: OutputFilter,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// How many bytes fell between the head and the tail.
    omitted: usize,
    log: Option<LogWriter>,
}

impl<'a> Capture<'a> {
    pub(super) fn new(context: &'a Arc<ToolContext>) -> Self {
        let filter = OutputFilter::new(&context.secrets);
        Self { context, filter, head: Vec::new(), tail: VecDeque::new(), omitted: 0, log: None }
    }

    pub(super) fn push(&mut self, chunk: &[u8]) {
        let clean = self.filter.pass(chunk);
        self.keep(clean);
    }

    pub(super) async fn finish(mut self) -> String {
        let held = self.filter.flush();
        self.keep(held);
        let Self { mut head, tail, omitted, log, .. } = self;
        if let Some(log) = log {
            let line = head.iter().filter(|&&byte| byte == b'\n').count() + 1;
            let advice = match log.finish().await {
                Some(file) => {
                    let part = match file.cut_at() {
                        Some(length) => format!("the first {length} bytes"),
                        None => "them".to_owned(),
                    };
                    format!("Read or grep {part} in {}, from offset={line}", file.path.display())
                }
                None => "Send the output to a file to see them".to_owned(),
            };
            head.extend(format!("\n[{omitted} bytes are left out here. {advice}.]\n").bytes());
        }
        head.extend(tail);
        String::from_utf8_lossy(&head).into_owned()
    }

    fn keep(&mut self, bytes: Vec<u8>) {
        let (early, late) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(early);
        self.tail.extend(late);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        if let Some(log) = &mut self.log {
            log.append(bytes);
        } else if excess > 0 {
            let log = self.log.insert(LogWriter::start(LogFile::create(self.context.clone())));
            log.append(self.head.iter().chain(&self.tail).copied().collect());
        }
        self.tail.drain(..excess);
        self.omitted += excess;
    }
}
