//! Groups from other tools.

use serde_json::json;

use super::{GLOBAL, asked_models, each, groups};
use crate::bed::{Bed, KEY};

const MODEL_GROUPS: &str = r#"{ "version": 1, "groups": {
  "review": { "models": [
    { "provider": "acme", "modelId": "chat", "thinkingLevel": "high" },
    { "provider": "gone", "modelId": "org/m-1" } ] },
  "my picks": { "models": [] } } }"#;

#[test]
fn model_groups_become_random_and_replace_nothing() {
    let bed = Bed::new();
    bed.write("../home/.pi/agent/pi-agenticoding/model-groups.json", MODEL_GROUPS);
    assert_eq!(groups(&bed, "import --json").json(0)["groups"], json!(["my-picks", "review"]));
    let review = groups(&bed, "show review --json").json(0);
    assert_eq!((&review["strategy"], &review["status"]), (&json!("random"), &json!("degraded")));
    assert_eq!(each(&review["routes"], "model"), json!(["acme/chat", "gone/org/m-1"]));
    assert_eq!(each(&review["routes"], "thinking"), json!(["high", null]));

    groups(&bed, "remove review 2 --json").json(0);
    let edited = bed.read(GLOBAL);
    assert_eq!(groups(&bed, "import --json").json(0)["groups"], json!([]));
    assert_eq!(bed.read(GLOBAL), edited);
}

#[test]
fn a_projects_model_groups_go_to_the_project() {
    let bed = Bed::new();
    bed.write(".pi/pi-agenticoding/model-groups.json", MODEL_GROUPS);
    groups(&bed, "import --project --trust --json").json(0);
    assert_eq!(groups(&bed, "show review --trust --json").json(0)["scope"], "project");
}

#[test]
fn pools_keep_their_order_and_bring_their_gateway() {
    let bed = Bed::new();
    let route = |id| json!({ "gatewayId": "nine", "remoteModelId": id, "enabled": true });
    let entry = |id, enabled| json!({ "routeId": id, "enabled": enabled });
    let pools = json!({
        "schemaVersion": 2,
        "gateways": { "nine": {
            "kind": "9router", "baseUrl": bed.gateway.url(),
            "credentialRef": { "store": "env", "key": "ACME_KEY" },
        } },
        "routes": { "a": route("cc/a"), "b": route("cc/b"), "c": route("cc/c") },
        "pools": {
            "investigation": { "entries": [] },
            "implementation": { "entries": [entry("c", false), entry("b", true), entry("a", true)] },
            "verification": { "entries": [entry("a", true)] },
        },
    });
    bed.write("../home/.pi/agent/pi-multi-orchestrator/config.json", pools.to_string());
    let imported = groups(&bed, "import --json").json(0);
    assert_eq!(imported["groups"], json!(["implementation", "verification"]));
    bed.cli(&["task", "Go", "--group", "implementation", "--json"]).json(0);
    assert_eq!(asked_models(&bed), ["cc/b"]);
    assert_eq!(bed.gateway.requests()[0].key(), Some(KEY));
}

#[test]
fn a_file_that_cannot_be_imported_says_where_and_changes_nothing() {
    let bed = Bed::new();
    let before = bed.read(GLOBAL);
    let ran = groups(bed.write("in.json", r#"{"version": 2, "groups": {}}"#), "import in.json");
    assert!(ran.exit == Some(2) && ran.stderr.contains("version 2"), "{ran}");
    assert_eq!(bed.read(GLOBAL), before);
}
