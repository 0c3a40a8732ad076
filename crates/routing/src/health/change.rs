//! What a run tells the shared board, as plain data.

use std::io;

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind};

use super::{Health, HealthBoard};
use crate::Candidate;

#[derive(Clone, Debug)]
pub enum HealthChange {
    /// This process will probe `candidate`, unless the board is no longer as it was `seen`.
    ///
    /// A claim changes the board, so of several runs that saw the same board only one probes.
    ClaimProbe { candidate: Candidate, seen: HealthBoard },
    /// A probe has finished a turn, so its route is healthy again.
    ProbeAnswered(Candidate),
    /// `others` is how many of the run's attempts are still working at the same provider.
    AttemptEnded { candidate: Candidate, fault: Option<Fault>, was_probe: bool, others: usize },
    /// This provider may have one more attempt at once.
    EaseThrottle(String),
}

/// What came of a [`HealthChange`].
#[derive(Debug)]
pub struct HealthUpdate {
    pub board: HealthBoard,
    /// False only for a claim to a probe that came too late.
    pub applied: bool,
    /// An unsaved change still holds for this process.
    pub saved: io::Result<()>,
}

impl Health {
    /// Blocks while another process holds the lock.
    pub fn apply(&mut self, change: &HealthChange, now: Timestamp) -> HealthUpdate {
        let ((applied, board), saved) =
            self.update(now, |board| (change.apply_to(board, now), board.clone()));
        HealthUpdate { board, applied, saved }
    }
}

impl HealthChange {
    fn apply_to(&self, board: &mut HealthBoard, now: Timestamp) -> bool {
        match self {
            Self::ClaimProbe { seen, .. } if seen != board => return false,
            Self::ClaimProbe { candidate, .. } => {
                board.start_probe(candidate, std::process::id(), now);
            }
            Self::ProbeAnswered(candidate) => board.recover(candidate),
            Self::AttemptEnded { candidate, fault, was_probe, others } => {
                if *was_probe {
                    board.end_probe(candidate);
                }
                if let Some(fault) = fault {
                    board.fail(candidate, fault, *was_probe, now);
                    if fault.kind == FaultKind::RateLimit {
                        board.tighten_throttle(candidate.provider(), *others, now);
                    }
                }
            }
            Self::EaseThrottle(provider) => board.ease_throttle(provider),
        }
        true
    }
}
