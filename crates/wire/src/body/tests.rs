//! A socket cannot be made to deliver chosen pieces, so these tests feed the reader directly.

#[path = "../../tests/wire/support.rs"]
mod support;

use muleteer_core::{Fault, Model, Turn};
use serde_json::json;
use support::{fixtures, model, outcome};

use super::*;

async fn turn(model: &Model, chunks: impl Iterator<Item = Bytes>) -> Result<Turn, Fault> {
    let head = Head { status: StatusCode::OK, headers: HeaderMap::new() };
    let mut draft = Draft::new(model, None);
    let read = read(&head, stream::iter(chunks.map(Ok)), &mut draft, Duration::MAX).await;
    read.and_then(|()| draft.finish()).map_err(|problem| problem.fault(model, &head.headers))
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
