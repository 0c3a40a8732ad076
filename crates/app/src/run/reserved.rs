//! What only the user may do.
//!
//! The gate cannot see inside a script, and not every level of sandbox hides Muleteer's state.

use muleteer_core::{Fault, FaultKind};
use muleteer_sandbox::INSIDE_A_STEP;

use crate::App;

impl App {
    /// Fails if this process works for one of Muleteer's own agents, which may start no run.
    pub fn refuse_an_agent(&self) -> Result<(), Fault> {
        self.reserve_for_the_user("start a run, which would escape its own run's limits")
            .map_err(|fault| fault.hint("do the work in this step"))
    }

    /// The same, for any other `deed`.
    pub(crate) fn reserve_for_the_user(&self, deed: &str) -> Result<(), Fault> {
        match self.environment.get(INSIDE_A_STEP) {
            Some(_) => Err(Fault::new(FaultKind::Usage, format!("an agent cannot {deed}"))
                .hint("leave that to the user")),
            None => Ok(()),
        }
    }
}
