//! `stats`.

use insta::assert_snapshot;
use muleteer_sim::{Reply, Request};
use regex::Regex;
use serde_json::{Value, json};

use super::pick;
use crate::bed::Bed;

const SETTINGS: &str = r#"
[groups.pair]
routes = [{ model = "acme/small" }, { model = "acme/chat" }]
[programs.w]
model = '#pair'
escalate = "acme/chat"
"#;

/// One step for each way that a step can go.
const EVERY_WAY: &str = "
    phase('Build')
    await agent('plain')
    await agent('checked', { contract: { checks: ['true'] } })
    await agent('refused by small', { role: 'Review' })
    await agent('refused by small and chat', { role: 'Review' })
    await agent('written by chat', { contract: { artifacts: ['made'] } })";

/// Each turn costs a dollar.
fn model(request: &Request) -> Reply {
    let prompt = request.prompt();
    let is_named = prompt.contains(&request.model);
    let reply = match (prompt.split(' ').next(), request.turn()) {
        (Some("refused"), _) if is_named => return Reply::bad_request(),
        (Some("written"), 0) if request.model == "chat" => {
            Reply::call("write", json!({"path": "made", "content": "x"}))
        }
        _ => Reply::text("a private answer"),
    };
    reply.usage(10, 1000)
}

fn every_way() -> Bed {
    let bed = Bed::with(model);
    bed.settings(SETTINGS).run(EVERY_WAY, &[]).json(3);
    bed
}

fn stats(bed: &Bed, flags: &[&str]) -> Value {
    bed.cli(&[&["stats", "--json"], flags].concat()).json(0)
}

const COUNTS: [&str; 5] = ["steps", "succeeded", "verified", "fallbacks", "rejections"];

#[test]
fn a_step_counts_for_each_route_that_tried_it_and_once_in_all() {
    let bed = every_way();
    let by_route = stats(&bed, &[]);
    assert_eq!(
        pick(&by_route["rows"], &["route"]),
        json!([["builtin:acme/chat"], ["builtin:acme/small"]])
    );
    assert_eq!(pick(&by_route["rows"], &COUNTS), json!([[3, 2, 1, 0, 0], [5, 2, 1, 3, 1]]));
    assert_eq!(pick(&json!([by_route["total"]]), &COUNTS), json!([[5, 4, 2, 3, 1]]));

    let spent = bed.cli(&["status", "r1", "--json"]).json(0)["totals"].take();
    let total = &by_route["total"];
    assert_eq!((&total["tokens"], &total["cost"]), (&spent["tokens"], &spent["cost"]));
    assert_eq!(total["cost_per_verified"], spent["cost"].as_f64().unwrap() / 2.0);
    assert_eq!((&total["success_rate"], &total["verified_rate"]), (&json!(0.8), &json!(0.4)));
    assert!(total["median_ms"].as_u64().unwrap() <= total["p95_ms"].as_u64().unwrap());

    let by_all = stats(&bed, &["--by", "program,role,role", "--by", "group,runner,arm"]);
    assert_eq!(
        pick(&by_all["rows"], &["program", "role", "group", "runner", "arm", "steps", "succeeded"]),
        json!([
            ["w", "Build", null, "builtin", null, 1, 1],
            ["w", "Build", "pair", "builtin", null, 3, 2],
            ["w", "Review", "pair", "builtin", null, 2, 1],
        ])
    );
    assert_eq!(by_all["total"], *total);
}

#[test]
fn the_table_says_what_the_json_does() {
    let table = every_way().cli(&["stats", "--since", "24h"]).to_string();
    let times = Regex::new(r"( +(\d+m)?[\d.]+s){2}|  MEDIAN +P95| from .*").unwrap();
    assert_snapshot!(times.replace_all(&table, ""), @r"
    ROUTE               STEPS  SUCCESS  VERIFIED  FALLBACKS  REJECTED  TOKENS   COST  PER VERIFIED
    builtin:acme/chat       3      67%       33%          0         0    3.0k  $3.00         $3.00
    builtin:acme/small      5      40%       20%          3         1    4.0k  $4.00         $4.00
    total                   5      80%       40%          3         1    7.1k  $7.00         $3.50

    1 run
    [exit 0]
    ");
}

#[test]
fn reused_and_simulated_steps_are_left_out_and_unfinished_ones_only_cost() {
    let bed = Bed::with(|request| match (request.prompt().as_str(), request.turn()) {
        ("long", 0) => Reply::call("ls", json!({})).usage(0, 1000),
        _ => Reply::text("done").usage(0, 1000),
    });
    let total = || {
        pick(
            &json!([stats(&bed, &[])["total"]]),
            &["runs", "steps", "succeeded", "unfinished", "cost"],
        )
    };
    let script = "await agent('short'); await agent('long')";
    bed.run("await agent('@@say hi@@')", &["--simulate", "--run", "s"]).json(0);
    assert_eq!(total(), json!([[0, 0, 0, 0, null]]));

    bed.run(script, &["--run", "a", "--max-output-tokens", "1500"]).json(4);
    assert_eq!(total(), json!([[1, 1, 1, 1, 2.0]]));
    for _ in 0..2 {
        bed.cli(&["resume", "a", "--json", "--max-output-tokens", "9000"]).json(0);
        assert_eq!(total(), json!([[1, 2, 2, 0, 3.0]]));
    }
    bed.run(script, &["--run", "a", "--fresh"]).json(0);
    assert_eq!(total(), json!([[2, 4, 4, 0, 6.0]]));
}

#[test]
fn an_unknown_price_is_not_zero() {
    let bed = Bed::with(model);
    bed.run("await agent('a'); await agent('b', { model: 'acme/unpriced' })", &[]).json(0);
    let stats = stats(&bed, &[]);
    assert_eq!(pick(&stats["rows"], &["cost"]), json!([[1.0], [null]]));
    assert_eq!(stats["total"]["cost"], Value::Null);
}

#[test]
fn names_stay_text_and_nothing_else_of_a_step_is_shown() {
    let bed = Bed::with(model);
    bed.run(r#"await agent('a private prompt', { role: '=1+1,"x"\u001b[2J' })"#, &[]).json(0);
    let print = |form: &[&str]| bed.cli(&[&["stats", "--by", "role,group"], form].concat()).stdout;
    let csv = print(&["--csv"]);
    let times = Regex::new(r"\d+,\d+(,10,1000)").unwrap();
    assert_snapshot!(times.replace(&csv, "MS,MS$1"), @r#"
    role,group,runs,steps,unfinished,succeeded,verified,fallbacks,rejections,success_rate,verified_rate,median_ms,p95_ms,tokens_input,tokens_output,tokens_cache_read,tokens_cache_write,cost,cost_per_verified
    "'=1+1,""x""\x1B[2J",,1,1,0,1,0,0,0,1.0,0.0,MS,MS,10,1000,0,0,1.0,
    "#);
    for output in [csv, print(&[]), print(&["--json"])] {
        assert!(
            output.contains("=1+1") && !output.contains('\u{1b}') && !output.contains("private")
        );
    }
}

#[test]
fn a_period_may_be_empty_but_not_nonsense() {
    let bed = Bed::with(model);
    let past = ["stats", "--since", "2020-01-01", "--until", "2020-01-31"];
    let before = bed.cli(&past).to_string();
    assert_snapshot!(before, @r"
    no real run had a step from 2020-01-01 00:00 until 2020-02-01 00:00
    [exit 0]
    ");
    assert!(!bed.path("../home/.local").exists());
    bed.run("await agent('a')", &[]).json(0);
    assert_eq!(bed.cli(&past).to_string(), before);
    assert_eq!(stats(&bed, &["--since", "all"])["total"]["steps"], 1);

    for flags in [&["--since", "lately"][..], &["--until", "8d"], &["--by", "model"], &["--csv"]] {
        assert_eq!(
            bed.cli(&[&["--json", "stats"], flags].concat()).json(2)["error"]["kind"],
            "usage"
        );
    }
}
