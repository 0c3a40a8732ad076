//! Steps that are still running when a script returns.

use muleteer_core::Request;

use crate::bed::run;

/// How many steps `body` forgot. A step whose prompt is `slow` takes a second.
fn forgotten(body: &str) -> usize {
    let run =
        run(&format!("const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms))\n{body}"));
    assert!(run.end.is_ok(), "{body}: {:?}", run.end);
    let unawaited = run.requests.iter().map(|request| match request {
        Request::Unawaited { calls, .. } => calls.len(),
        _ => 0,
    });
    unawaited.sum()
}

#[test]
fn a_forgotten_await_is_found() {
    for body in [
        "agent('a')",
        "return { answer: agent('a') }",
        "agent('slow'); await agent('b')",
        "agent('slow').then(log); await agent('b')",
        "parallel([() => agent('a')])",
        "pipeline([1], () => agent('slow')); await agent('b')",
        "async function main() { await agent('a') }; main()",
        "[1].forEach(async () => await agent('slow')); await Promise.all([agent('b')])",
        "agent('slow'); await Promise.race([agent('b'), sleep(10)])",
        "await Promise.race([agent('a'), sleep(10)]); [1].map(async () => agent('b'))",
        "await sleep(10); parallel([() => agent('slow')]); await agent('b')",
        "Promise.race([agent('a'), sleep(10)])",
        "new Promise((done) => agent('a').then(done))",
    ] {
        assert_eq!(forgotten(&format!(";{body}")), 1, "{body}");
    }
}

#[test]
fn a_step_may_be_left_on_purpose() {
    for body in [
        "await Promise.race([agent('slow'), sleep(10)])",
        "await Promise.any([agent('slow'), agent('b')])",
        "await Promise.race([parallel([() => agent('slow')]), agent('b')])",
        "const early = agent('slow'); await agent('b'); await Promise.race([early, null])",
        "await Promise.all([agent('slow'), agent('fail')]).catch(log)",
        "await new Promise((done) => { agent('slow').then(done); agent('b').then(done) })",
        "const it = agent('slow'); await new Promise((done) => { it.then(done); setTimeout(done, 9) })",
        "await Promise.race([agent('a'), agent('b').then(() => agent('slow'))]); await agent('c')",
        "agent('a'); await agent('slow'); sleep(10)",
    ] {
        assert_eq!(forgotten(body), 0, "{body}");
    }
}
