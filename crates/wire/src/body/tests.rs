//! A socket cannot be made to deliver chosen pieces, so these tests feed the reader directly.

#[path = "../../tests/wire/support.rs"]
mod support;

use std::collections::HashSet;

use muleteer_core::{Api, Fault, Model, Turn};
use serde_json::json;
use support::{fixtures, model, outcome};

use super::*;

async fn turn(model: &Model, chunks: impl Iterator<Item = Bytes>) -> Result<Turn, Fault> {
    let head = Head { status: StatusCode::OK, headers: HeaderMap::new() };
    let mut partial = PartialTurn::new(model, None);
    let read = read(&head, stream::iter(chunks.map(Ok)), &mut partial, Duration::MAX).await;
    read.and_then(|()| partial.finish()).map_err(|problem| problem.fault(model, &head.headers))
}

#[tokio::test]
async fn every_split_reads_the_same() {
    for fixture in fixtures() {
        let body = Bytes::from(fixture.body);
        let in_two = (0..body.len()).map(|at| vec![body.slice(..at), body.slice(at..)]);
        let singly = (0..body.len()).map(|at| body.slice(at..=at)).collect();
        for (at, chunks) in in_two.chain([singly]).enumerate() {
            let result = turn(&fixture.model, chunks.into_iter()).await;
            assert_eq!(
                outcome(result.as_ref()),
                fixture.head["expect"],
                "{} split at {at}",
                fixture.name
            );
        }
    }
}

#[tokio::test]
async fn no_cut_gives_part_of_a_turn() {
    for fixture in
        fixtures().into_iter().filter(|fixture| fixture.head["expect"]["fault"].is_null())
    {
        let body = Bytes::from(fixture.body);
        for at in 0..body.len() {
            if let Ok(turn) = turn(&fixture.model, [body.slice(..at)].into_iter()).await {
                assert_eq!(
                    outcome(Ok(&turn)),
                    fixture.head["expect"],
                    "{} cut at {at}",
                    fixture.name
                );
            }
        }
    }
}

#[test]
fn a_fuzzed_stream_gives_a_usable_turn_or_a_fault() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for api in [Api::Messages, Api::Completions, Api::Responses] {
        let ours = fixtures().into_iter().filter(|fixture| fixture.model.api == api);
        let samples: Vec<_> = ours.map(|fixture| fixture.body).collect();
        let model = model(api, "small", "");
        muleteer_sim::fuzz(&samples, |bytes| {
            let chunks = bytes.chunks(97).map(Bytes::copy_from_slice);
            match runtime.block_on(turn(&model, chunks)) {
                Ok(turn) => {
                    let ids: HashSet<_> = turn.calls().map(|call| &call.id).collect();
                    assert_eq!(ids.len(), turn.calls().count());
                    assert!(turn.calls().all(|call| !call.id.is_empty()));
                }
                Err(fault) => assert!(fault.message.contains("acme"), "{fault}"),
            }
        });
    }
}

#[tokio::test]
async fn a_deeply_nested_event_does_not_overflow_the_stack() {
    for api in [Api::Messages, Api::Completions, Api::Responses] {
        let event = format!("data: {}\n\n", r#"{"message":"#.repeat(10_000));
        let fault = turn(&model(api, "small", ""), [event.into()].into_iter()).await.unwrap_err();
        assert_eq!(fault.kind, FaultKind::CutStream);
    }
}

#[tokio::test]
async fn an_endless_reply_is_stopped() {
    let model = model(Api::Completions, "small", "");
    let filler = "x".repeat(1 << 20);
    let event = |delta| format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] }));
    let call = |name| json!({ "function": { "name": name } });
    for (start, repeated) in [
        ("data: ", filler.clone()),
        ("{\"choices\": \"", filler.clone()),
        ("", event(json!({ "content": filler }))),
        ("", event(json!({ "tool_calls": [call("a"), call("b")] }))),
    ] {
        let chunks = [Bytes::from(start)].into_iter().chain(std::iter::repeat(repeated.into()));
        let fault = turn(&model, chunks).await.unwrap_err();
        assert_eq!(
            fault.message,
            "acme/small sent a reply that is too large (the limit is 16 MiB)"
        );
    }
}
