use jiff::Timestamp;
use muleteer_triage::Choice::{Always, Mission, Normal};
use muleteer_triage::{Basis, Choice, Decision, Memory, judge};

use crate::read;

const STAGED: &str = "Investigate the crash, fix it, add tests and update the docs";

fn after(prompt: &str, choices: &[Choice]) -> Memory {
    let mut memory = Memory::default();
    for &choice in choices {
        let _ = memory.record(&read(prompt), choice, Timestamp::UNIX_EPOCH);
    }
    memory
}

fn decide(memory: Memory, prompt: &str) -> (Decision, Basis) {
    let assessment = judge(&read(prompt), || memory);
    (assessment.decision, assessment.decided_by)
}

#[test]
fn habits_take_three_choices_and_conflicts_ask() {
    let asks = |basis| (Decision::SuggestMission, basis);
    let (mission, normal) =
        ((Decision::AutoMission, Basis::Memory), (Decision::Normal, Basis::Memory));
    let histories: [(&[Choice], _); 9] = [
        (&[Mission, Mission], asks(Basis::Signals)),
        (&[Mission, Mission, Mission], mission),
        (&[Normal, Normal, Normal], normal),
        (&[Mission, Normal, Mission, Mission], asks(Basis::Conflict)),
        (&[Mission, Normal, Mission, Mission, Mission], mission),
        (&[Always], mission),
        (&[Normal, Normal, Normal, Always], mission),
        (&[Always, Normal, Normal], mission),
        (&[Always, Normal, Normal, Normal], asks(Basis::Conflict)),
    ];
    for (choices, expected) in histories {
        assert_eq!(decide(after(STAGED, choices), STAGED), expected, "{choices:?}");
    }
}

#[test]
fn a_rule_reaches_only_work_of_the_same_shape_and_risk() {
    let decision = |prompt: &str| decide(after(STAGED, &[Always]), prompt).0;
    let alike = "Debug the importer, patch it, write tests and refresh the changelog";
    assert_eq!(decision(alike), Decision::AutoMission);
    assert_eq!(decision("Explain the crash"), Decision::Normal);
    for more in ["across the codebase", "for production", "and deploy it", "and drop the table"] {
        assert_eq!(decision(&format!("{STAGED} {more}")), Decision::SuggestMission, "{more}");
    }
}

#[test]
fn sensitive_work_is_never_run_normally_out_of_habit() {
    let prompt = format!("{STAGED} for production");
    assert_eq!(after(&prompt, &[Normal; 3]), Memory::default());
    assert_eq!(decide(after(&prompt, &[Mission; 3]), &prompt).0, Decision::AutoMission);
}
