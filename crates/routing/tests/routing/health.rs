//! The board that processes share through a file.

use std::time::Duration;

use jiff::Timestamp;
use muleteer_core::{Fault, FaultKind};
use muleteer_routing::Candidate;
use muleteer_routing::health::{Availability, Health, HealthChange, ProbePolicy, Scope};

use crate::{Run, asking};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const POLICY: ProbePolicy = ProbePolicy { since: NOW, resumed: false };

fn candidate() -> Candidate {
    Run::on_acme("").decide(&asking("acme/a")).candidates.remove(0)
}

fn failure(kind: FaultKind, seconds: u64) -> HealthChange {
    let fault = Some(Fault::new(kind, "no").after(Duration::from_secs(seconds)));
    HealthChange::AttemptEnded { candidate: candidate(), fault, was_probe: false, others: 0 }
}

#[test]
fn a_cooldown_holds_for_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let [mut first, mut second] = [(); 2].map(|()| Health::shared(folder.path()));
    first.apply(&failure(FaultKind::Overloaded, 250), NOW).saved.unwrap();
    let availability = second.board(NOW).availability(&candidate(), NOW, POLICY);
    assert!(matches!(availability, Availability::Cooling(_)), "{availability:?}");
}

#[test]
fn only_the_first_claim_to_a_probe_is_granted() {
    let folder = tempfile::tempdir().unwrap();
    let [mut first, mut second] = [(); 2].map(|()| Health::shared(folder.path()));
    let seen = first.apply(&failure(FaultKind::Overloaded, 0), NOW).board;
    let claim = HealthChange::ClaimProbe { candidate: candidate(), seen };
    assert!(second.apply(&claim, NOW).applied);

    let late = first.apply(&claim, NOW);
    let availability = late.board.availability(&candidate(), NOW, POLICY);
    assert!(!late.applied && matches!(availability, Availability::Probing(_)));
}

#[test]
fn a_damaged_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("health.json"), r#"{"troubles": [{"#).unwrap();
    Health::shared(folder.path()).apply(&failure(FaultKind::Quota, 60), NOW).saved.unwrap();
    let failures = Health::shared(folder.path()).board(NOW).failures.clone();
    assert_eq!(Vec::from_iter(failures.iter().map(|failure| failure.scope)), [Scope::Provider]);
}

#[test]
fn a_change_that_cannot_be_saved_still_holds_for_this_process() {
    let folder = tempfile::tempdir().unwrap();
    let mut health = Health::shared(&folder.path().join("absent"));
    assert!(health.apply(&failure(FaultKind::Overloaded, 250), NOW).saved.is_err());
    assert_eq!(health.board(NOW).failures.len(), 1);
}
