//! The requests that OpenAI Responses refuses. They are refused before the model sees them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::Request;
use crate::request::{is_from_model, items, tokens_in};

/// The largest window that any of OpenAI's models has.
const WINDOW: u64 = 1_050_000;
const MIN_OUTPUT_TOKENS: u64 = 16;
const MAX_CACHE_KEY_LENGTH: usize = 64;

pub(crate) struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { status, code, message } = self;
        let error = json!({ "message": message, "type": "invalid_request_error", "code": code });
        (status, Json(json!({ "error": error }))).into_response()
    }
}

/// The encrypted form of reasoning item `id`, which only `model` can read.
pub(crate) fn encrypted(model: &str, id: &str) -> String {
    format!("encrypted:{model}:{id}")
}

pub(crate) fn check(request: &Request) -> Result<(), Refusal> {
    let body = &request.body;
    if tokens_in(request.size) > WINDOW {
        let message = "Your input exceeds the context window of this model.";
        return refuse("context_length_exceeded", message.into());
    }
    if body["max_output_tokens"].as_u64().is_some_and(|limit| limit < MIN_OUTPUT_TOKENS) {
        let message =
            format!("Invalid 'max_output_tokens': expected at least {MIN_OUTPUT_TOKENS}.");
        return refuse("integer_below_min_value", message);
    }
    if body["prompt_cache_key"].as_str().is_some_and(|key| key.len() > MAX_CACHE_KEY_LENGTH) {
        return refuse("string_above_max_length", "Invalid 'prompt_cache_key': too long.".into());
    }
    items(&body["tools"]).try_for_each(check_tool)?;

    let input: Vec<_> = items(&body["input"]).collect();
    for (index, item) in input.iter().enumerate() {
        let (before, after) = (&input[..index], &input[index + 1..]);
        let has = |others: &[&Value], kind: &str| {
            others.iter().any(|other| other["type"] == kind && other["call_id"] == item["call_id"])
        };
        let id = item["id"].as_str();
        let message = match item["type"].as_str() {
            Some("reasoning") => {
                check_reasoning(request, item, after.first().copied())?;
                continue;
            }
            Some("function_call") if id.is_some_and(|id| !id.starts_with("fc")) => {
                format!("Invalid 'input[{index}].id'. Expected an ID that begins with 'fc'.")
            }
            Some("function_call") if !has(after, "function_call_output") => {
                format!("No tool output found for function call {}.", item["call_id"])
            }
            Some("function_call_output") if !has(before, "function_call") => {
                format!("No tool call found for function call output {}.", item["call_id"])
            }
            _ => continue,
        };
        return refuse("invalid_value", message);
    }
    Ok(())
}

fn check_reasoning(request: &Request, item: &Value, next: Option<&Value>) -> Result<(), Refusal> {
    let id = item["id"].as_str().unwrap_or_default();
    match item["encrypted_content"].as_str() {
        None if request.body["store"] == false => Err(Refusal {
            status: StatusCode::NOT_FOUND,
            code: "not_found",
            message: format!(
                "Item with id '{id}' not found. Items are not persisted when `store` is set to false."
            ),
        }),
        // A test's own bytes may hold reasoning that the simulator did not encrypt.
        Some(content) if id.starts_with("rs_sim_") && content != encrypted(&request.model, id) => {
            let message = format!("The encrypted content for item {id} could not be verified.");
            refuse("invalid_encrypted_content", message)
        }
        _ if !next.is_some_and(|next| is_from_model(next) && next["id"].is_string()) => refuse(
            "invalid_value",
            format!(
                "Item '{id}' of type 'reasoning' was provided without its required following item."
            ),
        ),
        _ => Ok(()),
    }
}

fn check_tool(tool: &Value) -> Result<(), Refusal> {
    let schema = &tool["parameters"];
    let at_root = ["anyOf", "oneOf", "allOf", "enum", "not"]
        .into_iter()
        .find(|&key| schema.get(key).is_some());
    let reason = match at_root {
        _ if tool["type"] != "function" => return Ok(()),
        _ if !tool["name"].is_string() => "it has no name".to_owned(),
        Some(key) => format!("schema must not have '{key}' at the top level"),
        None if lacks_items(schema) => "array schema missing items".to_owned(),
        None => return Ok(()),
    };
    refuse(
        "invalid_function_parameters",
        format!("Invalid schema for function {}: {reason}.", tool["name"]),
    )
}

/// Whether `schema` describes an array with no `items`, at any depth.
fn lacks_items(schema: &Value) -> bool {
    let named = ["properties", "$defs"].into_iter().filter_map(|key| schema[key].as_object());
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
    let mut inner = named.flat_map(|map| map.values()).chain(branches).chain(schema.get("items"));
    (schema["type"] == "array" && schema.get("items").is_none()) || inner.any(lacks_items)
}

fn refuse(code: &'static str, message: String) -> Result<(), Refusal> {
    Err(Refusal { status: StatusCode::BAD_REQUEST, code, message })
}
