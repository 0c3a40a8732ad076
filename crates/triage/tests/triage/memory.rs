use jiff::Timestamp;
use muleteer_triage::Choice::{Always, Mission, Normal};
use muleteer_triage::{Basis, Choice, Decision, Memory, judge};

use crate::{STAGED, read};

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

#[test]
fn a_rule_reaches_the_same_work_in_another_language() {
    let persian = "خطا را بررسی کن، رفعش کن، تست بنویس و مستندات را به‌روز کن";
    let memory = after(STAGED, &[Mission; 3]);
    assert_eq!(decide(memory, persian), (Decision::AutoMission, Basis::Memory));
}

#[test]
fn destructive_work_is_asked_about_whatever_was_chosen() {
    let destructive = "Investigate the crash, fix it, add tests and drop the old tables";
    let mut memory = after(STAGED, &[Always]);
    let recorded = memory.record(&read(destructive), Always, Timestamp::UNIX_EPOCH);
    assert_eq!(recorded, Err("destructive work is always asked about"));
    assert_eq!(decide(memory, destructive), (Decision::SuggestMission, Basis::Destructive));
}

#[test]
fn a_rule_applies_only_while_it_is_enabled() {
    let mut memory = after(STAGED, &[Always]);
    memory.rule_mut(1).unwrap().enabled = false;
    assert_eq!(decide(memory.clone(), STAGED), (Decision::SuggestMission, Basis::Signals));
    memory.rule_mut(1).unwrap().enabled = true;
    assert_eq!(judge(&read(STAGED), || memory).rules, [1]);
}

#[test]
fn a_forgotten_rule_s_id_is_not_used_again() {
    let mut memory = after(STAGED, &[Normal]);
    memory.forget(|_| true);
    assert_eq!(memory.record(&read(STAGED), Normal, Timestamp::UNIX_EPOCH).unwrap().id, 2);
}
