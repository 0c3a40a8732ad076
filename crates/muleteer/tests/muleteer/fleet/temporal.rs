//! A Temporal dev server on loopback. The benchmark uses it too.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/temporal/temporal");
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Temporal {
    pub(crate) address: String,
    is_durable: bool,
    home: TempDir,
    process: Option<Child>,
}

impl Temporal {
    /// A server that `is_durable` keeps its data on disk, and so can be restarted.
    pub(crate) fn start(is_durable: bool) -> Self {
        assert!(Path::new(PROGRAM).exists(), "Temporal is missing: run scripts/install-temporal");
        let home = tempfile::tempdir().expect("a scratch folder");
        let mut server = Self { address: free_address(), is_durable, home, process: None };
        server.restart();
        server
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Returns once it serves.
    pub(crate) fn restart(&mut self) {
        let (deadline, log) = (Instant::now() + START_TIMEOUT, self.home.path().join("log"));
        loop {
            // It chooses its inner ports before it binds them, and exits if one is taken meanwhile.
            if self.process.as_mut().is_none_or(|it| !matches!(it.try_wait(), Ok(None))) {
                self.process = Some(self.spawn(&log));
            }
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            if said.contains("Server:") {
                return;
            }
            assert!(Instant::now() < deadline, "Temporal did not start:\n{said}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Temporal's own command line.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(PROGRAM);
        command.env_clear().env("HOME", self.home.path()).current_dir(self.home.path());
        command.stdin(Stdio::null());
        command
    }

    fn spawn(&self, log: &Path) -> Child {
        let (ip, port) = self.address.split_once(':').expect("an address");
        let log = std::fs::File::create(log).expect("a log");
        let mut command = self.command();
        command.args(["server", "start-dev", "--headless", "--ip", ip, "--port", port]);
        command.args(["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]);
        if self.is_durable {
            command.args(["--db-filename", "data.db", "--sqlite-pragma", "synchronous=OFF"]);
        }
        command.stdout(log.try_clone().expect("a log")).stderr(log).spawn().expect("Temporal")
    }
}

impl Drop for Temporal {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Below the ports that the kernel hands out, so that no other test is given it meanwhile.
pub(crate) fn free_address() -> String {
    let addresses =
        std::iter::repeat_with(|| format!("127.0.0.1:{}", fastrand::u16(12_000..30_000)));
    addresses.take(1_000).find(|address| TcpListener::bind(address).is_ok()).expect("a free port")
}
