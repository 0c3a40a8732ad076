//! The sets of flags that start a run, and a pass of one.

use clap::Args;
use muleteer_app::run::Choices;

use super::choices::ChoiceFlags;
use super::course::CourseFlags;
use super::operation::{OperationFlags, WorktreeFlags};

/// The flags of commands that make a run.
#[derive(Debug, Args)]
pub(crate) struct StartFlags {
    /// Name the run. If the project has a run of this name, continue it
    #[arg(long = "run", aliases = ["id", "lesson"], value_name = "ID")]
    pub(crate) name: Option<String>,
    /// Start again, instead of continuing the run that --run names
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Use a simulated model and a scratch copy of the project. Needs no key
    #[arg(long)]
    pub(crate) simulate: bool,
    #[command(flatten)]
    pub(crate) worktree: WorktreeFlags,
    #[command(flatten)]
    pub(crate) pass: PassFlags,
}

/// The flags of commands that start steps.
#[derive(Debug, Args)]
pub(crate) struct PassFlags {
    /// Run in the background, and print the run's name
    #[arg(long)]
    pub(crate) detach: bool,
    /// When only spent quota is left, sleep until it returns instead of pausing
    #[arg(long)]
    pub(crate) wait: bool,
    /// Let a task or a mission make its --check pass by changing existing tests
    #[arg(long)]
    may_change_tests: bool,
    #[command(flatten)]
    choices: ChoiceFlags,
    #[command(flatten)]
    course: CourseFlags,
    #[command(flatten)]
    operation: OperationFlags,
}

impl PassFlags {
    /// `warn` hears of each flag that has no effect.
    pub(crate) fn into_choices(self, warn: impl Fn(&str)) -> Choices {
        let mut choices = self.course.apply(self.choices.into_choices(self.wait));
        self.operation.apply(&mut choices.operation, warn);
        choices.may_change_tests = self.may_change_tests;
        choices.operation.output = crate::process::output_files();
        choices
    }
}
