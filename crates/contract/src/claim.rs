//! Reads an agent's claim about its step, in any of the forms in which models give it.

use muleteer_core::{Claim, Claimed};
use serde_json::Value;

use crate::fenced;
use crate::json::{items, unquoted};

/// Tells an agent how to give its claim.
pub(crate) const INSTRUCTION: &str = "Unless you deliver through StructuredOutput, end your last message with one fenced json block: \
    {\"status\": \"ok\" | \"gap\" | \"blocked\", \"outputArtifacts\": [paths], \"summary\": text, \"issues\": [text], \
    \"pipelineFindings\": [text]}. Use \"gap\" if something is left open, and \"blocked\" if the step cannot be done; \
    say \"missing input\" if that is why.";

const CLAIM_KEYS: [&str; 3] = ["status", "outputArtifacts", "node"];

/// The claim in `answer`: the answer itself if it is structured, or else the last block of its text.
pub(crate) fn read(answer: &Value) -> Option<Claim> {
    let Value::String(text) = answer else { return Some(from_object(answer)) };
    let fenced = fenced::blocks(text).map(|(_, block)| block).find(is_claim);
    let found = fenced.or_else(|| unfenced(text)).or_else(|| fenced::last_object(text));
    found.as_ref().map(from_object)
}

/// The last claim in `text`, even in the middle of a sentence.
pub(crate) fn unfenced(text: &str) -> Option<Value> {
    fenced::objects(text).filter(is_claim).last()
}

fn is_claim(object: &Value) -> bool {
    CLAIM_KEYS.iter().any(|key| object.get(key).is_some())
}

fn from_object(object: &Value) -> Claim {
    let list = |key: &str| match &object[key] {
        Value::Null => Vec::new(),
        given => items(given).iter().map(unquoted).collect(),
    };
    let status = match object["status"].as_str().unwrap_or_default().trim().to_lowercase().as_str()
    {
        "gap" => Claimed::Gap,
        "blocked" => Claimed::Blocked,
        _ => Claimed::Ok,
    };
    let summary = list("summary").join(" ");
    Claim {
        status,
        summary,
        files: list("outputArtifacts"),
        issues: list("issues"),
        findings: list("pipelineFindings"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        for text in [
            "```json\n{\"status\":\"ok\"}\n```\nOn reflection:\n```json\n{\"status\":\"gap\"}\n```",
            "```json\n{\"status\":\"gap\"}",
            "I end with {\"status\": \"gap\", \"inner\": {\"status\": \"ok\"}} and a stray { brace",
            "```json\n{\"status\":\"GAP\"}\n```\nAn example: ```json\n{\"a\":1}\n```",
        ] {
            assert_eq!(read(&text.into()).map(|claim| claim.status), Some(Claimed::Gap), "{text}");
        }
        assert_eq!(read(&"Done.".into()), None);
    }

    #[test]
    fn only_gap_and_blocked_mean_anything() {
        assert_eq!(read(&serde_json::json!({"status": "failed"})).unwrap().status, Claimed::Ok);
    }
}
