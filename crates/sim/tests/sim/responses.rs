use muleteer_sim::{Gateway, Reply, ToolResult};
use serde_json::{Value, json};

use crate::gateway::post;

fn valid_request() -> Value {
    let parameters = json!({ "type": "object", "properties": { "a": { "type": "string" } } });
    json!({
        "model": "m", "store": false, "max_output_tokens": 16, "instructions": "rules",
        "prompt_cache_key": "k",
        "tools": [{ "type": "function", "name": "StructuredOutput", "parameters": parameters }],
        "input": [
            { "role": "user", "content": [{ "type": "input_text", "text": "job" }] },
            { "type": "reasoning", "id": "rs_sim_1_0", "encrypted_content": "encrypted:m:rs_sim_1_0" },
            { "type": "function_call", "id": "fc_1", "call_id": "c" },
            { "type": "function_call_output", "call_id": "c", "output": "Error: no" },
            { "role": "user", "content": "reminder" },
        ],
    })
}

#[tokio::test]
async fn a_request_reads_as_on_the_other_protocols() {
    let gateway = Gateway::start(|_| Reply::text("hi").thinking("hm")).unwrap();
    let reply = post(&gateway, "/v1/responses", &valid_request()).await;
    assert_eq!(reply["output"][1]["content"][0]["text"], "hi");
    assert_eq!(reply["output"][0].get("encrypted_content"), None, "it was not asked for");

    let request = gateway.requests().remove(0);
    assert_eq!(
        [request.system(), request.prompt(), request.last_user_text()],
        ["rules", "job", "reminder"]
    );
    assert_eq!((request.turn(), request.schema().is_some()), (1, true));
    assert_eq!(request.tool_results(), [ToolResult { text: "no".into(), is_error: true }]);
}

#[tokio::test]
async fn what_the_real_service_refuses_never_reaches_the_model() {
    let gateway = Gateway::start(|_| Reply::text("hi")).unwrap();
    let result = json!({ "type": "function_call_output", "call_id": "other" });
    for (pointer, value, complaint) in [
        ("/input/1/encrypted_content", Value::Null, "not persisted"),
        ("/model", json!("other"), "could not be verified"),
        ("/input/2", json!({ "role": "user", "content": "x" }), "required following item"),
        ("/input/2/id", json!("call_1"), "begins with 'fc'"),
        ("/input/3", result.clone(), "No tool output"),
        ("/input/4", result, "No tool call"),
        ("/max_output_tokens", json!(15), "at least 16"),
        ("/prompt_cache_key", json!("k".repeat(65)), "too long"),
        ("/tools/0/parameters", json!({ "anyOf": [] }), "'anyOf' at the top level"),
        ("/tools/0/parameters/properties/a/type", json!("array"), "missing items"),
        ("/instructions", json!("x".repeat(5 << 20)), "context window"),
    ] {
        let mut request = valid_request();
        *request.pointer_mut(pointer).unwrap() = value;
        let reply = post(&gateway, "/v1/responses", &request).await;
        assert!(reply["error"]["message"].to_string().contains(complaint), "{pointer}: {reply}");
    }
    assert_eq!(gateway.count(), 0);
}
