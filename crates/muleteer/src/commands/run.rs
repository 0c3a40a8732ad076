//! `run`, `task` and `resume`.

use std::io::{self, Read as _};

use muleteer_app::{App, Job, Launch, Naming, Pass};
use muleteer_core::{Fault, FaultKind, text};

use crate::cli::{PassFlags, StartFlags};
use crate::exit::Exit;
use crate::process;
use crate::show::{self, Output, Progress};

pub(super) struct Starter<'a> {
    pub(super) app: &'a App,
    pub(super) output: Output,
    pub(super) trust: bool,
}

impl Starter<'_> {
    pub(super) fn start(
        &self,
        job: Job,
        StartFlags { name, fresh, simulate, pass }: StartFlags,
    ) -> Result<Exit, Fault> {
        let detach = pass.detach;
        let launch = Launch {
            job,
            cwd: self.app.place().cwd.clone(),
            choices: pass.into_choices(),
            simulate,
        };
        self.carry_out(detach, || self.app.start(launch, &Naming { name, fresh }))
    }

    pub(super) fn resume(&self, run: &str, pass: PassFlags) -> Result<Exit, Fault> {
        self.carry_out(pass.detach, || self.app.resume(run, pass.into_choices()))
    }

    pub(super) fn adopt(&self, run: &str) -> Result<Exit, Fault> {
        self.carry_out(false, || self.app.adopt(run, process::inherited_lock()?))
    }

    fn carry_out(
        &self,
        detach: bool,
        claim: impl FnOnce() -> Result<Pass, Fault>,
    ) -> Result<Exit, Fault> {
        if detach {
            return self.detach(&claim()?);
        }
        let runtime = process::runtime()?;
        // Before the claim, so that a run which `stop` can see is a run that can be stopped.
        let interrupt = process::interrupt_on_signal(&runtime)?;
        let pass = claim()?;
        let progress = Progress::start(pass.report(), self.output);
        let report = runtime.block_on(pass.drive(&interrupt, |record| progress.show(record)));
        progress.finish();
        // A tool that was cancelled may still be reading a slow disk, and nothing needs its result.
        runtime.shutdown_background();

        let printed = self.output.result(&report);
        self.output.tell(&show::run::verdict(&report, self.output.stderr));
        Ok(if printed { report.status.into() } else { Exit::Failed })
    }

    fn detach(&self, pass: &Pass) -> Result<Exit, Fault> {
        process::detach(pass, self.trust)?;
        let (report, name) = (pass.report(), &pass.run().name);
        self.output.report(&report.document(), |_| format!("{name}\n"));
        let simulated = if report.run.simulated { "simulated " } else { "" };
        self.output.tell(&format!(
            "{simulated}run {name} is in the background: follow it with `muleteer logs -f {name}`, \
             or end it with `muleteer stop {name}`\n"
        ));
        Ok(Exit::Ok)
    }
}

/// The prompt of `task`, where `-` stands for stdin.
pub(super) fn prompt(argument: Option<String>) -> Result<String, Fault> {
    if argument.as_deref() != Some("-") {
        return Ok(argument.unwrap_or_default());
    }
    let unreadable = |cause: &str| {
        Fault::new(FaultKind::Usage, format!("cannot read the prompt from stdin: {cause}"))
    };
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| unreadable(&error.to_string()))?;
    text::decode(&bytes).map_err(|_| unreadable("it is not UTF-8 text"))
}
