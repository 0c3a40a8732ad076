//! `health`, and how a route failure shows in the other commands.

use muleteer_sim::Reply;
use serde_json::json;

use super::{GLOBAL, asked_models, each, groups};
use crate::bed::Bed;

#[test]
fn a_route_failure_shows_in_every_view_until_it_is_reset() {
    let bed = Bed::with(|request| match request.model.as_str() {
        "busy" => Reply::overloaded().retry_after(280),
        "spent" => Reply::quota(),
        _ => Reply::text("Done."),
    });
    bed.settings(
        "[providers.other]\napi = 'openai-completions'\nbase_url = 'GATEWAY/other'\n[groups.g]\n\
         routes = [{ model = 'acme/busy' }, { model = 'other/spent' }, { model = 'acme/small' }]",
    );
    let settings = bed.read(GLOBAL);
    let explain = || bed.cli(&["route", "explain", "--group", "g", "--json"]).json(0);
    bed.cli(&["task", "Go", "--group", "g", "--json"]).json(0);
    assert_eq!(asked_models(&bed), ["busy", "spent", "small"]);

    let failures = &bed.cli(&["health", "--json"]).json(0)["troubles"];
    assert_eq!(each(failures, "state"), json!(["cooling", "blocked"]));
    let told = explain();
    assert_eq!(told["route"]["model"], "acme/small");
    let warnings = each(&groups(&bed, "show g --json").json(0)["routes"], "warning");
    let reasons = each(&told["passed_over"], "reason");
    assert_eq!(warnings, json!([reasons[0], reasons[1], null]));
    insta::with_settings!({ filters => vec![(r"in \d[\dhms ]*", "in TIME  "), (" {2,}", "  ")] }, {
        insta::assert_snapshot!(bed.cli(&["health"]), @r"
        WHAT  STATE  ENDS  WHY
        builtin:acme/busy  cooling  in TIME  acme/busy answered HTTP 529: Overloaded (request req_sim_1)
        other  blocked  in TIME  other/spent answered HTTP 429: You exceeded your current quota (request req_sim_2)
        [exit 0]
        ");
    });

    assert_eq!(bed.cli(&["health", "reset", "--json"]).json(0)["cleared"], 2);
    assert_eq!(bed.cli(&["health"]).stdout, "every route is healthy\n");
    assert_eq!(explain()["route"]["model"], "acme/busy");
    assert_eq!(bed.read(GLOBAL), settings);
}
