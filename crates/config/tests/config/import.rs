use muleteer_config::{Group, GroupRoute, Import, Strategy};
use muleteer_core::{Fault, FaultKind, Thinking};
use serde_json::json;

use crate::Home;

fn import(contents: &str) -> Result<Import, Fault> {
    let home = Home::new(&[]).with("in.json", contents);
    Import::read(&home.path("in.json"))
}

fn route(model: &str) -> GroupRoute {
    GroupRoute::of(model.to_owned())
}

#[test]
fn model_groups_become_random_groups_with_safe_names() {
    let file = r#"{ "version": 1, "groups": {
      "review": { "models": [
        { "provider": "acme", "modelId": "chat", "thinkingLevel": "high" },
        { "provider": "gone", "modelId": "org/m-1" } ] },
      "my picks": { "models": [] } } }"#;
    let first = GroupRoute { thinking: Some(Thinking::High), ..route("acme/chat") };
    let random = |routes| Group { strategy: Strategy::Random, routes };
    let expected = [
        ("my-picks".to_owned(), random(vec![])),
        ("review".to_owned(), random(vec![first, route("gone/org/m-1")])),
    ];
    let from_windows = format!("\u{FEFF}{file}").replace('\n', "\r\n");
    for contents in [file, &from_windows] {
        assert_eq!(import(contents).unwrap().groups, expected);
    }
}

#[test]
fn pools_keep_their_order_and_an_empty_pool_is_left_out() {
    let pool_route = |id| json!({ "gatewayId": "nine", "remoteModelId": id });
    let entry = |id, enabled| json!({ "routeId": id, "enabled": enabled });
    let file = json!({
        "schemaVersion": 2,
        "gateways": { "nine": { "baseUrl": "https://nine.example" } },
        "routes": { "a": pool_route("a"), "b": pool_route("b") },
        "pools": {
            "empty": { "entries": [] },
            "work": { "entries": [entry("b", false), entry("a", true)] },
        },
    });
    let imported = import(&file.to_string()).unwrap();
    let routes = vec![GroupRoute { enabled: false, ..route("nine/b") }, route("nine/a")];
    assert_eq!(imported.groups, [("work".into(), Group { strategy: Strategy::Priority, routes })]);
    assert_eq!(imported.notices, ["pool `empty` is empty, so it is left out"]);
    assert_eq!(imported.gateways[0].base_url, "https://nine.example");
}

#[test]
fn a_file_that_cannot_be_imported_says_where() {
    for (contents, kind, problem) in [
        ("{\n\"groups\": {", FaultKind::Settings, "in.json:2:"),
        (r#"{"version": 2, "groups": {}}"#, FaultKind::Usage, "version 2"),
        (r#"{"version": 2, "groups": []}"#, FaultKind::Usage, "version 2"),
        (
            r#"{"groups": {"g": {"models": [{"provider": "acme"}]}}}"#,
            FaultKind::Usage,
            "models[0]` has no `modelId`",
        ),
    ] {
        let fault = import(contents).unwrap_err();
        assert!(fault.kind == kind && fault.message.contains(problem), "{fault:?}");
    }
}
