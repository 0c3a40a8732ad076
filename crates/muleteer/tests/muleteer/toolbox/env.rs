//! `check_env_keys` and `set_env_values`.

use serde_json::json;

use super::has;
use crate::bed::Bed;

#[test]
fn a_dotenv_file_is_edited_in_place_and_no_value_is_shown() {
    let bed = Bed::new();
    bed.write(".env", "# db\r\nPASS=canary-one\r\nexport PORT=1 # web\r\n");
    let calls = [
        ("check_env_keys", json!({ "filePath": ".env", "keys": ["PASS", "NAME"] })),
        ("set_env_values", json!({ "filePath": ".env", "values": { "PORT": 2, "NAME": "a $b" } })),
        ("set_env_values", json!({ "path": ".env", "values": { "PORT": 3, "A\nB": "x" } })),
        ("read", json!({ "path": ".env" })),
    ];
    bed.call(&calls, &[]).json(0);
    let results = bed.results();
    assert_eq!(results[..2], [r#"{"PASS":"present","NAME":"missing"}"#, "Set 2 keys in .env."]);
    has(&results[2], "Nothing was set");
    has(&results[3], "error: Denied");
    assert_eq!(
        bed.read(".env"),
        "# db\r\nPASS=canary-one\r\nexport PORT=2 # web\r\nNAME='a $b'\r\n"
    );
    assert!(!bed.latest().body.to_string().contains("canary-one"));
}

#[test]
fn the_gate_still_decides_where() {
    let bed = Bed::new();
    bed.write("../home/.env", "A=1\n").write(".env", "A=1\n");
    let set = |path| ("set_env_values", json!({ "path": path, "values": { "A": "2" } }));
    let check = ("check_env_keys", json!({ "path": "~/.env", "keys": ["A"] }));
    bed.call(&[set("~/.env"), set(".git/config"), check], &[]).json(0);
    bed.results().iter().for_each(|result| has(result, "error: Denied"));
    bed.call(&[set(".env")], &["--policy", "read-only"]).json(0);
    assert!(bed.offers("check_env_keys") && !bed.offers("set_env_values"));
    assert_eq!([bed.read(".env"), bed.read("../home/.env")], ["A=1\n"; 2]);
}
