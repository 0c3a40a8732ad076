//! `run`, `task` and `resume`.

use std::path::Path;

use muleteer_app::pi_runner::RunRequest;
use muleteer_app::run::{Choices, Job, Launch, Naming, Pass, mission};
use muleteer_app::{App, pi_runner, run};
use muleteer_config::Sequence;
use muleteer_core::{Fault, StepStatus};
use serde_json::Value;

use crate::cli::{PassFlags, SequenceFlag, StartFlags};
use crate::exit::Exit;
use crate::process;
use crate::show::{self, Output, Progress};

pub(super) struct Starter<'a> {
    pub(super) app: &'a App,
    pub(super) output: Output,
    pub(super) trust: bool,
}

impl Starter<'_> {
    pub(super) fn run(
        &self,
        workflow: Option<String>,
        args: Option<Value>,
        dry_run: bool,
        flags: StartFlags,
    ) -> Result<Exit, Fault> {
        let (simulate, detach) = (flags.simulate, flags.pass.detach);
        let (choices, mut naming) = self.read(flags);
        let launch = pi_runner::launch(
            self.app,
            RunRequest { workflow, args, choices, simulate },
            &mut naming,
        )?;
        if dry_run {
            return super::plan::dry_run(self.app, &launch, &naming, self.output);
        }
        self.carry_out(detach, || self.start(launch, &naming))
    }

    pub(super) fn task(
        &self,
        job: Job,
        sequence: Option<SequenceFlag>,
        flags: StartFlags,
    ) -> Result<Exit, Fault> {
        let detach = flags.pass.detach;
        let (mut launch, naming) = self.launch(job, flags);
        launch.choices.overrides.sequence = sequence.map(|flag| match flag {
            SequenceFlag::Linear | SequenceFlag::Auto => Sequence::Linear,
            SequenceFlag::Orchestrator => Sequence::Orchestrator,
        });
        if let Some(SequenceFlag::Auto) = sequence {
            // Nobody should answer a question about a launch that is then refused.
            mission::sequence(self.app, &launch)?;
            let chosen = super::auto::sequence(self.app, &launch, &naming, self.output)?;
            launch.choices.overrides.sequence = Some(chosen);
        }
        let launch = mission::apply_sequence(self.app, launch)?;
        self.carry_out(detach, || self.start(launch, &naming))
    }

    pub(super) fn job(&self, job: Job, flags: StartFlags) -> Result<Exit, Fault> {
        let detach = flags.pass.detach;
        let (launch, naming) = self.launch(job, flags);
        self.carry_out(detach, || self.start(launch, &naming))
    }

    pub(super) fn resume(&self, run: &str, pass: PassFlags) -> Result<Exit, Fault> {
        self.carry_out(pass.detach, || {
            run::resume(self.app, run, pass.into_choices(|warning| self.output.note(warning)))
        })
    }

    pub(super) fn adopt(&self, run: &str, project: &Path) -> Result<Exit, Fault> {
        self.carry_out(false, || {
            run::adopt(&self.app.within(project), run, process::inherited_lock()?)
        })
    }

    fn start(&self, launch: Launch, naming: &Naming) -> Result<Pass, Fault> {
        let pass = run::start(self.app, launch, naming)?;
        let view = pass.report().view;
        if let Some(why) = view.started_afresh.filter(|_| view.steps.is_empty()) {
            self.output.note(&why);
        }
        Ok(pass)
    }

    fn launch(&self, job: Job, flags: StartFlags) -> (Launch, Naming) {
        let simulate = flags.simulate;
        let (choices, naming) = self.read(flags);
        (Launch { job, cwd: self.app.place().cwd.clone(), choices, simulate }, naming)
    }

    fn read(
        &self,
        StartFlags { name, fresh, worktree, pass, .. }: StartFlags,
    ) -> (Choices, Naming) {
        let mut choices = pass.into_choices(|warning| self.output.note(warning));
        worktree.apply(&mut choices.operation);
        (choices, Naming { name, fresh })
    }

    pub(super) fn carry_out(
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
        self.output.tell(&show::verdict::text(&report, self.output.stderr));
        let is_blocked = report.view.steps.iter().any(|step| step.status == StepStatus::Blocked);
        if report.run.simulated && is_blocked {
            self.output.note(
                "the simulated model writes no files, so a step that must leave one is blocked; \
                 `--keep-going` simulates the steps after it too",
            );
        }
        Ok(printed.and(report.status.into()))
    }

    fn detach(&self, pass: &Pass) -> Result<Exit, Fault> {
        process::detach(pass, self.trust)?;
        let (report, name) = (pass.report(), &pass.run().name);
        let printed = self.output.report(&report.document(), |_| format!("{name}\n"));
        let simulated = if report.run.simulated { "simulated " } else { "" };
        self.output.tell(&format!(
            "{simulated}run {name} is in the background: follow it with `muleteer logs -f {name}`, \
             or end it with `muleteer stop {name}`\n"
        ));
        Ok(printed)
    }
}
