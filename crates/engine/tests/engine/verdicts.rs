//! A source's verdicts on its steps.

use muleteer_core::{Advance, Event, Input, Request, Source};
use muleteer_journal::{Cursor, Journal};
use serde_json::Value;

use crate::sources::ask;
use crate::{Agent, Bed, step};

/// Asks for one step, and gives its verdict twice.
struct Judge(bool);

impl Source for Judge {
    fn advance(&mut self, input: Input) -> Advance {
        match input {
            Input::Start => Advance { requests: vec![ask(0, step("a", "wide/m"))], end: None },
            Input::Settle { call, reply, .. } => Advance {
                requests: vec![Request::Judge { call, passed: self.0 }; 2],
                end: Some(reply),
            },
        }
    }
}

#[test]
fn a_verdict_is_recorded_once_across_resumes_unless_it_changes() {
    let bed = Bed::new(1);
    let journal = Journal::open(bed.home.path()).unwrap();
    for passed in [false, false, true, true] {
        bed.pass(Judge(passed), Agent(|_, _| async { Ok(Value::Null) }));
        let (view, _) = journal.view(&journal.runs().unwrap()[0]).unwrap();
        assert_eq!(view.steps[0].passed, Some(passed));
    }
    let mut verdicts = Vec::new();
    let read = journal.read(&journal.runs().unwrap()[0], Cursor::default(), |record| {
        if let Event::StepJudged { passed, .. } = record.event {
            verdicts.push(passed);
        }
    });
    read.unwrap();
    assert_eq!(verdicts, [false, true]);
}
