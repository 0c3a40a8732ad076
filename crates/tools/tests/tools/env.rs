//! `check_env_keys` and `set_env_values`.

use muleteer_core::Policy;
use serde_json::json;

use crate::{Bed, has};

#[tokio::test]
async fn a_dotenv_file_is_edited_in_place_and_no_value_is_shown() {
    let bed = Bed::new().await;
    bed.put(".env", "# db\r\nPASS=canary-one\r\nexport PORT=1 # web\r\n");
    let set = |values| json!({ "filePath": ".env", "values": values });
    let shown = [
        bed.ok("check_env_keys", json!({ "filePath": ".env", "keys": ["PASS", "NAME"] })).await,
        bed.ok("set_env_values", set(json!({ "PORT": 2, "NAME": "a $b" }))).await,
        bed.error("set_env_values", set(json!({ "PORT": 3, "A\nB": "x" }))).await,
        bed.error("read", json!({ "path": ".env" })).await,
    ];
    assert_eq!(shown[..2], [r#"{"PASS":"present","NAME":"missing"}"#, "Set 2 keys in .env."]);
    has(&shown[2], "Nothing was set");
    has(&shown[3], "Denied");
    assert_eq!(
        bed.get(".env"),
        "# db\r\nPASS=canary-one\r\nexport PORT=2 # web\r\nNAME='a $b'\r\n"
    );
    assert!(!shown.concat().contains("canary-one"));
}

#[tokio::test]
async fn the_gate_still_decides_where() {
    let set = |path| json!({ "path": path, "values": { "A": "2" } });
    let bed = Bed::new().await;
    bed.put("../home/.env", "A=1\n");
    for path in ["../home/.env", ".git/config"] {
        has(&bed.error("set_env_values", set(path)).await, "Denied");
    }
    let check = json!({ "path": "../home/.env", "keys": ["A"] });
    has(&bed.error("check_env_keys", check).await, "Denied");
    assert_eq!(bed.get("../home/.env"), "A=1\n");

    let bed = Bed::under(Policy::built_in("read-only").unwrap()).await;
    bed.put(".env", "A=1\n");
    has(&bed.error("set_env_values", set(".env")).await, "Denied");
    assert!(bed.offers("check_env_keys") && !bed.offers("set_env_values"));
    assert_eq!(bed.get(".env"), "A=1\n");
}
