//! A script that runs away is ended, whatever it catches.

use std::time::Duration;

use muleteer_core::FaultKind;
use serde_json::json;

use crate::bed::{Bed, run};

/// Loops that only the interrupt handler can end, each on line 3.
const ENDLESS: [&str; 8] = [
    "while (true) {}",
    "for (;;) try { for (;;); } catch {} finally { continue }",
    "while (true) await 0",
    "/(a+)+$/.test('a'.repeat(60) + 'b')",
    "for (;;) try { new Promise(() => { for (;;); }) } catch {}",
    "await parallel([() => { for (;;); }])",
    "return { toJSON() { for (;;); } }",
    "await new Promise(() => setTimeout(() => { for (;;); }))",
];

#[test]
fn an_endless_loop_runs_out_of_time() {
    for body in ENDLESS {
        let mut bed = Bed::new();
        bed.limits.busy = Duration::ZERO;
        let fault = bed.run(&format!("await agent('a');\n{body}")).fault();
        assert!(
            fault.message.starts_with("t.js:3:") && fault.message.contains("time limit"),
            "{body}: {fault}"
        );
    }
}

#[test]
fn an_endless_loop_can_be_interrupted() {
    for body in
        ENDLESS.into_iter().chain(["const f = () => Promise.resolve().then(f, f); await f()"])
    {
        let mut bed = Bed::new();
        bed.interrupted = true;
        assert_eq!(bed.run(&format!(";{body}")).fault().kind, FaultKind::Cancelled, "{body}");
    }
}

#[test]
fn memory_runs_out_for_good() {
    let bodies = [
        "const all = []; for (;;) all.push({})",
        "let list; for (;;) try { list = { list } } catch {}",
        "let text = 'x'; for (;;) text += text",
        "try { new ArrayBuffer(1e9) } catch {}",
        "await parallel([() => 'x'.repeat(1e8)])",
    ];
    for body in bodies {
        let mut bed = Bed::new();
        bed.limits.memory_bytes = 2 << 20;
        let fault = bed.run(body).fault();
        assert!(
            fault.message.starts_with("t.js:2:") && fault.message.ends_with("the limit is 2 MiB"),
            "{body}: {fault}"
        );
    }
}

#[test]
fn a_flood_of_requests_starts_nothing() {
    let mut bed = Bed::new();
    (bed.limits.memory_bytes, bed.limits.busy) = (4 << 20, Duration::MAX);
    let steps = bed.run("const prompt = 'x'.repeat(1e5); for (;;) agent(prompt)");
    assert_eq!(steps.requests, []);
    assert!(steps.fault().message.starts_with("t.js:2:42: the script asked for too much"));

    let lines = run("for (let i = 1; ; i++) log(i)");
    assert_eq!((lines.lines().len(), lines.lines()[99]), (100, "50000"));
    assert!(lines.fault().message.contains("the limit is 50000 steps, timers and log lines"));
}

#[test]
fn waiting_for_ever_needs_a_running_step() {
    let sleep = "const sleep = () => new Promise((done) => setTimeout(done))\n";
    let idle = run(&format!("{sleep}while (true) await sleep()")).fault();
    assert!(idle.message.contains("10000 waits in a row"), "{idle}");
    let polling = run(&format!(
        "{sleep}const step = agent('slow'); for (let i = 0; i < 10010; i++) await sleep(); return step"
    ));
    assert_eq!(polling.result(), "slow");
}

#[test]
fn deep_recursion_can_be_caught() {
    let run = run("const depth = (n) => (n ? 1 + depth(n - 1) : 0)
        try { depth(-1) } catch (error) { return [error.name, depth(2000)] }");
    assert_eq!(run.result(), json!(["RangeError", 2000]));
}

#[test]
fn a_value_may_leave_a_hundred_levels_deep() {
    let nested = |depth| {
        run(&format!(
            "let a = 0; for (let i = 0; i < {depth}; i++) a = [[], a].slice(+!i); return a"
        ))
    };
    assert!(nested(100).result().is_array());
    for depth in [101, 50_000] {
        assert!(
            nested(depth)
                .fault()
                .message
                .ends_with("result is nested too deeply: the limit is 100 levels")
        );
    }
}
