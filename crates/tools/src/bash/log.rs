//! Files of command output that `read` can open, written off the async thread.

use std::fs::File;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::sync::Arc;

use muleteer_os::blocking;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::context::ToolContext;

const MAX_BYTES: usize = 64 << 20;

pub(super) struct LogFile {
    pub(super) path: PathBuf,
    /// Closed when the log is full, or the disk is.
    file: Option<File>,
    length: usize,
}

impl LogFile {
    pub(super) async fn create(context: Arc<ToolContext>) -> io::Result<Self> {
        let created = context.blocking(|context| {
            let folder = context.shell.log_folder(&context.gate)?;
            let (file, path) =
                tempfile::Builder::new().prefix("").suffix(".log").tempfile_in(folder)?.keep()?;
            Ok(Self { path, file: Some(file), length: 0 })
        });
        created.await
    }

    /// How many bytes the log holds, if later output was dropped.
    pub(super) fn cut_at(&self) -> Option<usize> {
        self.file.is_none().then_some(self.length)
    }

    fn append(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        if self.length + bytes.len() <= MAX_BYTES && file.write_all(bytes).is_ok() {
            self.length += bytes.len();
        } else {
            let _ = file.write_all(b"\n[The log is full. Later output is not kept.]\n");
            self.file = None;
        }
    }
}

/// Queues output for a task that appends it to a [`LogFile`].
pub(super) struct LogWriter {
    queue: mpsc::UnboundedSender<Vec<u8>>,
    /// Nothing is queued past the size of a full log, which bounds the queue.
    queued: usize,
    task: JoinHandle<Option<LogFile>>,
}

impl LogWriter {
    pub(super) fn start(file: impl Future<Output = io::Result<LogFile>> + Send + 'static) -> Self {
        let (queue, mut chunks) = mpsc::unbounded_channel::<Vec<u8>>();
        let task = tokio::spawn(async move {
            let (mut file, mut batch) = (file.await.ok()?, Vec::new());
            while chunks.recv_many(&mut batch, usize::MAX).await > 0 {
                let batch = std::mem::take(&mut batch);
                file = blocking(move || {
                    batch.iter().for_each(|chunk| file.append(chunk));
                    file
                })
                .await;
            }
            Some(file)
        });
        Self { queue, queued: 0, task }
    }

    pub(super) fn append(&mut self, bytes: Vec<u8>) {
        if self.queued <= MAX_BYTES {
            self.queued += bytes.len();
            let _ = self.queue.send(bytes);
        }
    }

    /// Returns the file once all output is in it, unless it could not be created.
    pub(super) async fn finish(self) -> Option<LogFile> {
        drop(self.queue);
        self.task.await.ok().flatten()
    }
}
