use insta::assert_snapshot;
use serde_json::json;

use super::{DESTRUCTIVE, STAGED, UNCLEAR, classify, decision, record, rules};
use crate::bed::Bed;

const FILE: &str = "../home/.local/share/muleteer/routing-memory.json";

#[test]
fn rules_are_listed_disabled_forgotten_and_reset() {
    let bed = Bed::new();
    record(&bed, "always", STAGED);
    record(&bed, "normal", UNCLEAR);
    bed.cli(&["memory", "disable", "1"]);
    assert_snapshot!(bed.cli(&["memory"]), @r"
    ID  ACTION   STATE     SOURCE    CHOSEN  FOR
    1   mission  disabled  explicit  1       investigate, change, test, document in 4 parts
    2   normal   learning  learned   1       change, build in 1 part
    [exit 0]
    ");
    bed.cli(&["memory", "enable", "1"]);
    assert_eq!(classify(&bed, STAGED)["rules"], json!([1]));
    assert_eq!(decision(&bed, STAGED), json!(["auto_mission", "memory"]));
    let refused = record(&bed, "always", DESTRUCTIVE);
    assert_eq!(refused["reason"], "destructive work is always asked about");

    assert_eq!(
        bed.cli(&["memory", "forget", "--learned", "--json"]).json(0)["forgotten"][0]["id"],
        2
    );
    assert_eq!(bed.cli(&["memory", "forget", "2"]).exit, Some(2));
    record(&bed, "normal", UNCLEAR);
    bed.cli(&["memory", "forget", "1"]);
    assert_eq!(rules(&bed).len(), 1);
    bed.cli(&["memory", "reset"]);
    assert!(rules(&bed).is_empty());
}

#[test]
fn settings_stop_learning_or_memory() {
    let bed = Bed::new();
    bed.settings("[smart_routing]\nlearn = false");
    assert_eq!(record(&bed, "mission", STAGED)["rule"], json!(null));
    assert_eq!(record(&bed, "always", STAGED)["rule"]["source"], "explicit");
    bed.settings("[smart_routing]\nmemory = false");
    assert_eq!(classify(&bed, STAGED)["choices"], json!(["mission", "normal"]));
}

#[test]
fn a_damaged_memory_stops_no_work_and_can_be_reset() {
    let bed = Bed::new();
    bed.write(FILE, "{\"version\": 1, \"rul");
    let found = classify(&bed, STAGED);
    assert_eq!(found["decision"], "suggest_mission");
    assert!(found["notices"][0].as_str().unwrap().contains("memory reset"), "{found}");
    assert_eq!(bed.cli(&["memory", "record", "always", STAGED]).exit, Some(2));
    bed.cli(&["memory", "reset"]);
    assert_eq!(record(&bed, "always", STAGED)["rule"]["id"], 1);
}
