//! What a fleet adds to a step, and what four workers gain over one. See docs/performance.md.

#![expect(clippy::print_stdout, reason = "the figures are its output")]

#[path = "../tests/muleteer/fleet/temporal.rs"]
mod temporal;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use muleteer_sim::{Gateway, Reply};
use serde_json::json;
use tempfile::TempDir;

use self::temporal::Temporal;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MULETEER: &str = env!("CARGO_BIN_EXE_muleteer");
const IN_TURN: &str = "for (let n = 0; n < STEPS; n++) await agent(`${n}`)";
const AT_ONCE: &str =
    "await parallel(Array.from({ length: STEPS }, (_, n) => () => agent(`${n}`)))";

const STEPS_IN_TURN: u32 = 20;
const STEPS_AT_ONCE: u32 = 16;
const SLOTS: &str = "2";
/// Roughly a real model's turn. Unlike a real fleet's workers, these share this machine's cores.
const SLOW_TURN: Duration = Duration::from_secs(10);
const LEAST_SPEED_UP: f64 = 3.5;

/// A project, a gateway and some workers, each with a home of its own.
struct Trial {
    gateway: Gateway,
    /// The flags that send a run to the workers. Empty if there are none.
    flags: Vec<String>,
    workers: Vec<Child>,
    scratch: TempDir,
}

fn main() -> Result<()> {
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let server = Temporal::start(false);

    println!("| Files in the project | A step here | On a worker | Added | With a budget |");
    println!("|---|---|---|---|---|");
    for files in [10, 2_000] {
        let step = |workers, flags| -> Result<u128> {
            let trial = Trial::new(&server, workers, files, Duration::ZERO)?;
            Ok((trial.run(IN_TURN, STEPS_IN_TURN, flags)? / STEPS_IN_TURN).as_millis())
        };
        let (here, there) = (step(0, &[])?, step(1, &[])?);
        let metered = step(1, &["--max-output-tokens", "1000000"])?;
        let added = there.saturating_sub(here);
        println!("| {files} | {here} ms | {there} ms | {added} ms | {metered} ms |");
    }

    let all = ["--concurrency", &STEPS_AT_ONCE.to_string()];
    let time =
        |workers| Trial::new(&server, workers, 10, SLOW_TURN)?.run(AT_ONCE, STEPS_AT_ONCE, &all);
    let (one, four) = (time(1)?, time(4)?);
    let speed_up = one.div_duration_f64(four);
    println!("\n| {STEPS_AT_ONCE} slow steps | Wall time | Speed-up |\n|---|---|---|");
    println!("| 1 worker with {SLOTS} slots | {:.1} s | 1.00 |", one.as_secs_f64());
    println!("| 4 workers with {SLOTS} slots each | {:.1} s | {speed_up:.2} |", four.as_secs_f64());
    if speed_up < LEAST_SPEED_UP {
        return Err(format!("missed: a speed-up of at least {LEAST_SPEED_UP}").into());
    }
    Ok(())
}

impl Trial {
    /// Each step writes one file and then answers, and each of those turns takes `turn`.
    fn new(server: &Temporal, workers: usize, files: usize, turn: Duration) -> Result<Self> {
        let gateway = Gateway::start(move |request| {
            let write = json!({ "path": format!("out/{}", request.prompt()), "content": "done" });
            let reply = if request.turn() == 0 {
                Reply::call("write", write)
            } else {
                Reply::text("Done.")
            };
            reply.after(turn)
        })?;
        let scratch = tempfile::tempdir()?;
        let mut trial = Self { gateway, flags: Vec::new(), workers: Vec::new(), scratch };
        for number in 0..files {
            let folder = trial.folder(&format!("project/src/{}", number / 50))?;
            fs::write(folder.join(number.to_string()), format!("line of {number}\n").repeat(200))?;
        }
        for git in [
            "init --quiet",
            "init --quiet --bare ../remote.git",
            "add --all",
            "-c user.name=bench -c user.email=bench@example.invalid commit --quiet --message=start",
        ] {
            succeed(trial.command("git", "home")?.args(git.split(' ')))?;
        }
        let queue = format!("q{}", fastrand::u64(..));
        let fleet = ["--fleet", &server.address, "--queue", &queue];
        for number in 0..workers {
            trial.hire(&format!("worker-{number}"), &fleet)?;
        }
        if workers > 0 {
            let remote = ["--fleet-remote", "../remote.git"];
            trial.flags = fleet.into_iter().chain(remote).map(str::to_owned).collect();
        }
        Ok(trial)
    }

    /// Returns once the worker serves.
    fn hire(&mut self, home: &str, fleet: &[&str]) -> Result<()> {
        let log = self.folder(home)?.join("log");
        let mut command = self.command(MULETEER, home)?;
        command.arg("worker").args(fleet).args(["--slots", SLOTS]).current_dir(self.folder(home)?);
        self.workers.push(command.stderr(File::create(&log)?).spawn()?);
        loop {
            match fs::read_to_string(&log)? {
                said if said.contains("error") => return Err(said.into()),
                said if said.contains("serves") => return Ok(()),
                _ => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// The wall time of a run, which counts only if each step wrote its file in two requests.
    fn run(&self, script: &str, steps: u32, flags: &[&str]) -> Result<Duration> {
        let (project, body) =
            (self.folder("project")?, script.replace("STEPS", &steps.to_string()));
        let meta =
            "export const meta = { name: 'bench', description: 'Writes a file in each step' }";
        fs::write(project.join("bench.js"), format!("{meta}\n{body}\n"))?;
        let mut command = self.command(MULETEER, "home")?;
        command.args(["run", "bench.js", "--model", "anthropic/claude-sonnet-5-5"]);
        let began = Instant::now();
        succeed(command.args(&self.flags).args(flags))?;
        let wall = began.elapsed();

        let is_written = |number: &u32| project.join(format!("out/{number}")).is_file();
        let (written, requests) = ((0..steps).filter(is_written).count(), self.gateway.count());
        if (written, requests) != (steps as usize, 2 * steps as usize) {
            return Err(format!("{steps} steps made {written} files in {requests} requests").into());
        }
        Ok(wall)
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.path().join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// `program`, in the project, with nothing of this machine's environment but its `PATH`.
    fn command(&self, program: impl AsRef<Path>, home: &str) -> Result<Command> {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.folder("project")?).stdin(Stdio::null()).env_clear();
        command.env("PATH", env!("PATH")).env("HOME", self.folder(home)?);
        command
            .env("ANTHROPIC_BASE_URL", self.gateway.url())
            .env("ANTHROPIC_API_KEY", "sk-benchmark");
        Ok(command)
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        for worker in &mut self.workers {
            let _ = worker.kill();
            let _ = worker.wait();
        }
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into())
}
