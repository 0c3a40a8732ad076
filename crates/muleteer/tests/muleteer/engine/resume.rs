//! What a second pass reuses, and what it runs again.

use muleteer_sim::{Latch, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{attempts, bash, counting, echo, models, resume, status};
use crate::bed::{Bed, eventually, of_steps};

/// Runs one step after another as `r1`, and gives the status of each.
fn chain(bed: &Bed, prompts: &[&str]) -> serde_json::Value {
    let body = format!("for (const prompt of {}) await agent(prompt)", json!(prompts));
    of_steps(&bed.run(&body, &["--run", "r1"]).json(0), "/status")
}

#[test]
fn an_edit_reruns_what_follows_it() {
    let bed = Bed::with(echo);
    assert_eq!(chain(&bed, &["a", "b", "c"]), json!(["ok", "ok", "ok"]));
    assert_eq!(chain(&bed, &["a", "B", "c"]), json!(["reused", "ok", "ok"]));
    assert_eq!(chain(&bed, &["a", "b", "c"]), json!(["reused", "reused", "reused"]));
    assert_eq!(bed.prompts(), ["a", "b", "c", "B", "c"]);
}

#[test]
fn an_answer_stays_discarded_once_files_may_have_changed() {
    let write = |text| format!("@@tool write {}@@", json!({ "path": "f", "content": text }));
    let bed = Bed::new();
    chain(&bed, &["first", &write("A"), "check"]);
    chain(&bed, &["first", &write("B"), "check"]);
    assert_eq!(chain(&bed, &["first", &write("A"), "check"]), json!(["reused", "ok", "ok"]));
    assert_eq!(bed.read("f"), "A");
}

#[test]
fn the_discard_is_durable_before_the_change() {
    let bed = Bed::with(|request| match (request.prompt().as_str(), request.turn()) {
        ("B", 0) => bash("touch changed; sleep 600"),
        _ => echo(request),
    });
    chain(&bed, &["A"]);
    let live = bed.workflow("await agent('B')").start(&["resume", "r1"]);
    eventually("the change", || bed.path("changed").exists().then_some(()));
    live.signal(Signal::KILL);
    live.wait();
    assert_eq!(chain(&bed, &["A"]), json!(["ok"]));
}

#[test]
fn labels_and_routes_do_not_count_but_schemas_and_agent_files_do() {
    let bed = Bed::new();
    let run = |options: &str| {
        let body = format!("await agent('a', {{ agentType: 'x', {options} }})");
        bed.run(&body, &["--run", "r1"]).json(0)["steps"][0]["status"].clone()
    };
    bed.write(".claude/agents/x.md", "---\nname: x\ndescription: x\n---\nBe brief.");
    assert_eq!(run(""), "ok");
    assert_eq!(run("label: 'new', phase: 'P', model: 'acme/chat', effort: 'low'"), "reused");
    assert_eq!(run("schema: { type: 'object' }"), "ok");
    bed.write(".claude/agents/x.md", "---\nname: x\ndescription: x\n---\nBe thorough.");
    assert_eq!(run(""), "ok");
}

#[test]
fn calls_that_are_alike_keep_their_own_answers() {
    let bed = Bed::new();
    let first = bed.run("return parallel([1, 2, 3].map(() => () => agent('@@count@@')))", &[]);
    assert_eq!(resume(&bed, &[]).json(0)["result"], first.json(0)["result"]);
    assert_eq!(bed.gateway.count(), 3);
}

#[test]
fn a_lost_step_reruns_itself_and_what_waited_but_not_other_lanes() {
    let bed = Bed::with(|request| match (request.prompt().as_str(), request.model.as_str()) {
        ("x1", "small") => Reply::bad_request(),
        ("x1", _) if request.turn() == 0 => bash("true"),
        _ => echo(request),
    });
    let body = "const lane = name => async () => [await agent(name + 1), await agent(name + 2)]
                return [await parallel([lane('x'), lane('y')]), await agent('end')]";
    assert_eq!(bed.run(body, &[]).json(3)["result"], json!([[[null, "x2"], ["y1", "y2"]], "end"]));
    let before = bed.gateway.count();

    let document = resume(&bed, &["--model", "acme/chat"]).json(0);
    assert_eq!(document["result"], json!([[["x1", "x2"], ["y1", "y2"]], "end"]));
    assert_eq!(bed.prompts()[before..], ["x1", "x1", "x2", "end"]);
    assert_eq!(
        attempts(&document["steps"][0]),
        json!([["acme/small", "refused"], ["acme/chat", null]])
    );
}

#[test]
fn saved_answers_come_in_the_order_in_which_they_finished_and_before_live_ones() {
    let slow = Latch::new();
    let bed = Bed::with(move |request| match request.prompt().as_str() {
        "slow" => echo(request).held(&slow),
        "release" => {
            slow.release();
            echo(request)
        }
        _ => echo(request),
    });
    let body = |prompts: &str| {
        format!(
            "const order = []
             await parallel({prompts}.map(prompt => async () => {{
               order.push(await agent(prompt))
               if (prompt == 'quick') await agent('release')
             }}))
             return order"
        )
    };
    assert_eq!(
        bed.run(&body("['slow', 'quick']"), &[]).json(0)["result"],
        json!(["quick", "slow"])
    );
    bed.workflow(&body("['new', 'slow', 'quick']"));
    assert_eq!(resume(&bed, &[]).json(0)["result"], json!(["quick", "slow", "new"]));
    assert_eq!(bed.gateway.count(), 4);
}

#[test]
fn timers_and_spending_replay() {
    let bed = Bed::with(|request| match request.prompt().as_str() {
        "never" => Reply::stall(),
        _ => echo(request).usage(1, 7),
    });
    let body = "const sleep = ms => new Promise(wake => setTimeout(wake, ms, 'timer'))
                clearTimeout(setTimeout(() => agent('cleared'), 1))
                const seen = [await agent('a'), budget.spent()]
                seen.push(await Promise.race([agent('never'), sleep(20)]))
                return [...seen, await agent(`spent ${budget.spent()}`), budget.spent()]";
    let result = json!(["a", 7, "timer", "spent 7", 14]);
    assert_eq!(bed.run(body, &[]).json(0)["result"], result);

    // The script reaches its end from the journal alone, so the step that lost the race never starts.
    let again = resume(&bed, &[]).json(0);
    assert_eq!(again["result"], result);
    assert_eq!(of_steps(&again, "/status"), json!(["reused", "cancelled", "reused"]));
    assert_eq!(again["steps"][1]["attempts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_step_that_was_cut_off_continues_and_its_tool_is_not_run_again() {
    for signal in [Signal::KILL, Signal::INT] {
        let bed = Bed::with(|request| match request.turn() {
            0 => bash("echo one >> log"),
            1 => bash("echo two >> log; touch running; sleep 600"),
            _ => Reply::text("done"),
        });
        let live = bed.start(&["task", "work"]);
        eventually("the tool", || bed.path("running").exists().then_some(()));
        live.signal(signal);
        live.wait();
        assert_eq!(status(&bed)["status"], "interrupted");

        let document = resume(&bed, &["--model", "acme/chat"]).json(0);
        assert_eq!(document["result"], "done");
        assert_eq!(document["totals"]["tokens"]["output"], 60);
        assert_eq!(models(&bed), ["small", "small", "chat"]);
        let results = bed.gateway.requests()[2].tool_results();
        assert!(!results[0].is_error && results[1].text.contains("interrupted"), "{results:?}");
        assert_eq!(bed.read("log"), "one\ntwo\n");
    }
}

#[test]
fn a_step_that_missed_its_contract_starts_a_new_conversation() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "small" => Reply::text("no"),
        _ => Reply::call("StructuredOutput", json!({})),
    });
    bed.run("return agent('a', { schema: { type: 'object' } })", &[]).json(1);
    resume(&bed, &["--model", "acme/chat"]).json(0);
    assert_eq!(bed.gateway.requests().pop().unwrap().turn(), 0);
}

#[test]
fn fresh_starts_again_under_the_same_name() {
    let bed = counting(|before, _| Reply::text(before.to_string()));
    let run = |flags: &[&str]| bed.run("return agent('a')", flags).json(0)["result"].clone();
    assert_eq!(run(&["--run", "x"]), "0");
    assert_eq!(run(&["--run", "x", "--fresh"]), "1");
    assert_eq!(run(&["--run", "x"]), "1");
    assert_eq!(bed.cli(&["status", "--json"]).json(0)["runs"].as_array().unwrap().len(), 1);
}
