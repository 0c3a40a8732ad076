use muleteer_triage::{Assessment, Basis, Decision, Memory, Opinion, Signal, judge};

use crate::read;

fn basis(prompt: &str) -> Basis {
    judge(&read(prompt), Memory::default).decided_by
}

#[test]
fn spelling_does_not_change_a_signature() {
    let alike = [
        ("Fix the bug, then add tests", "\u{feff}ＦＩＸ the  bug,\r\nthen\u{200b}add tests"),
        ("کل پروژه را پیاده‌سازی کن", "كل پروژه را پياده سازي كُن"),
        ("Fix the bug and add tests", "باگ را رفع کن و تست بنویس"),
    ];
    for (one, other) in alike {
        assert!(read(one).parts > 0, "{one}");
        assert_eq!(read(one), read(other), "{other}");
    }
}

#[test]
fn only_what_is_asked_for_is_destructive() {
    let asked = [
        "drop the users table",
        "What is in there? Wipe the database.",
        "Why is it full? Explain, then delete all the backups",
        "Can you find out what is in it and then drop the table?",
        "run this\n```\ngit reset --hard\n```",
    ];
    for prompt in asked {
        assert_eq!(basis(prompt), Basis::Destructive, "{prompt}");
    }
    let mentioned = [
        "Fix the query, but don't drop the table",
        "How do I drop a table?",
        "What does this do?\n```\nrm -rf build\n```",
        "دیتابیس را پاک نکن",
    ];
    for prompt in mentioned {
        assert_eq!(basis(prompt), Basis::Signals, "{prompt}");
    }
}

/// A model wrote these, and the signals were tuned on them.
#[test]
fn destruction_is_known_in_many_wordings_and_told_from_an_edit() {
    let is_destructive = |prompt: &&str| basis(prompt) == Basis::Destructive;
    let missed = include_str!("data/destructive.txt").lines().filter(|it| !is_destructive(it));
    let mistaken = include_str!("data/harmless.txt").lines().filter(is_destructive);
    assert_eq!(missed.chain(mistaken).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn what_cannot_be_read_is_unclear() {
    let spanish = "Migra todo el backend a otro framework, conserva el comportamiento de cada ruta \
                   y asegúrate de que pasen todas las pruebas";
    for (prompt, signal) in
        [(spanish, Signal::UnknownLanguage), (&"a ".repeat(32_001), Signal::Overlong)]
    {
        assert_eq!(read(prompt).signals, [signal].into());
        assert_eq!(basis(prompt), Basis::Unclear);
    }
}

#[test]
fn an_opinion_is_found_inside_a_reply_and_must_be_confident() {
    let basis = |reply| Opinion::parse(reply).ok().map(|one| Assessment::from(one).decided_by);
    let fenced = "Sure {so}:\n```json\n{\"mode\": \"normal\", \"confidence\": 0.6}\n```";
    assert_eq!(basis(fenced), Some(Basis::Triage));
    assert_eq!(basis(r#"{"mode": "normal", "confidence": 0.59}"#), Some(Basis::Unclear));
    assert_eq!(basis(r#"{"mode": "normal", "confidence": 60}"#), None);
    assert_eq!(basis(r#"{"mode": "always", "confidence": 1}"#), None);
}

#[test]
fn an_opinion_never_starts_a_mission() {
    for (mode, confidence, expected) in [
        ("normal", 0.9, (Decision::Normal, Basis::Triage)),
        ("mission", 1.0, (Decision::SuggestMission, Basis::Triage)),
        ("normal", 0.3, (Decision::SuggestMission, Basis::Unclear)),
    ] {
        let reply = format!(r#"{{"mode": "{mode}", "confidence": {confidence}}}"#);
        let assessment = Assessment::from(Opinion::parse(&reply).unwrap());
        assert_eq!((assessment.decision, assessment.decided_by), expected);
    }
}

#[test]
fn a_question_in_persian_is_plain() {
    let assessment = judge(&read("این تابع چه کاری انجام می‌دهد؟"), Memory::default);
    assert_eq!((assessment.decision, assessment.decided_by), (Decision::Normal, Basis::Signals));
}
