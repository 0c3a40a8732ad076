//! The `contract` option of `agent()`.

use muleteer_core::Fault;
use serde_json::Value;

use crate::checks::Check;
use crate::contract::{Contract, FileSchema, Severities, Strictness, malformed, needs_claim};
use crate::{json, markers, schema};

const KEYS: [&str; 9] =
    ["artifacts", "owns", "readScope", "schema", "checks", "fillSentinel", "note", "on", "return"];

/// Lays the option over the markers of `prompt`, and makes the whole strict.
pub(crate) fn read(option: &Value, prompt: &str) -> Result<Contract, Fault> {
    let marked = match option {
        Value::Object(_) => markers::read(prompt)?,
        // What a `contract()` helper returns. It goes first, since the first of each marker counts.
        Value::String(text) if text.lines().any(|line| markers::marker(line).is_some()) => {
            markers::read(&format!("{text}\n{prompt}"))?
        }
        Value::String(_) => return Err(malformed("`contract`", "its text holds no marker")),
        _ => return Err(malformed("`contract`", "it must be an object")),
    };
    let mut contract = marked.unwrap_or_default();
    for (key, value) in
        option.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        if !KEYS.contains(&key.as_str()) {
            return Err(
                malformed("`contract`", format!("it has no key `{key}`")).suggest(key, KEYS)
            );
        }
        apply(&mut contract, key, value)
            .map_err(|problem| malformed(&format!("`contract.{key}`"), problem))?;
    }
    Ok(Contract { strictness: Strictness::Strict, ..contract })
}

fn apply(contract: &mut Contract, key: &str, value: &Value) -> Result<(), String> {
    let text = || value.as_str().map(str::to_owned).ok_or("it must be text");
    match key {
        "artifacts" => contract.artifacts.extend(paths(value)?),
        "owns" => contract.owns.get_or_insert_default().extend(paths(value)?),
        "readScope" => contract.read_scope.get_or_insert_default().extend(paths(value)?),
        "schema" if value.is_string() => contract.file_schema = Some(FileSchema::Path(text()?)),
        "schema" => {
            schema::validator(&mut value.clone())?;
            contract.file_schema = Some(FileSchema::Inline(value.clone()));
        }
        "checks" => {
            let checks = Check::read_all(value)?;
            checks.iter().try_for_each(Check::require_known_kind)?;
            contract.checks.extend(checks);
        }
        "fillSentinel" => contract.fill_sentinel = Some(text()?).filter(|text| !text.is_empty()),
        "note" => contract.note = Some(text()?),
        "on" => contract.severities = Severities::read(value)?,
        _ => contract.needs_claim = needs_claim(&text()?)?,
    }
    Ok(())
}

fn paths(value: &Value) -> Result<Vec<String>, &'static str> {
    let path =
        |item: &Value| item.as_str().filter(|path| !path.trim().is_empty()).map(str::to_owned);
    json::items(value).iter().map(path).collect::<Option<_>>().ok_or("it must be a list of paths")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn either_form_keeps_the_markers_of_the_prompt() {
        for option in [json!({"artifacts": ["a"]}), json!("DRIVER-ARTIFACTS: a")] {
            let contract = read(&option, "Do it.\nDRIVER-NO-ESCALATE").unwrap();
            assert_eq!((contract.artifacts, contract.no_escalate), (vec!["a".to_owned()], true));
        }
    }

    #[test]
    fn a_misspelt_return_is_refused() {
        let fault = read(&json!({"return": "requierd"}), "").unwrap_err();
        assert!(fault.message.ends_with("neither `required` nor `optional`"), "{fault}");
    }
}
