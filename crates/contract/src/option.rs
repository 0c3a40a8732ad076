//! The `contract` option of `agent()`.

use muleteer_core::Fault;
use serde_json::Value;

use crate::checks::Check;
use crate::contract::{Contract, FileSchema, Rigour, Severities, malformed};
use crate::{markers, schema};

const KEYS: [&str; 9] =
    ["artifacts", "owns", "readScope", "schema", "checks", "fillSentinel", "note", "on", "return"];

/// Lays the option over what the prompt's markers gave, and makes the whole strict.
pub(crate) fn read(option: &Value, marked: Contract) -> Result<Contract, Fault> {
    let mut contract = match option {
        // What a `contract()` helper returns.
        Value::String(text) => markers::read(text)?
            .ok_or_else(|| malformed("`contract`", "its text holds no marker"))?,
        Value::Object(_) => marked,
        _ => return Err(malformed("`contract`", "it must be an object")),
    };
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
    Ok(Contract { rigour: Rigour::Strict, ..contract })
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
            checks.iter().try_for_each(Check::insist_on_known)?;
            contract.checks.extend(checks);
        }
        "fillSentinel" => contract.fill_sentinel = Some(text()?).filter(|text| !text.is_empty()),
        "note" => contract.note = Some(text()?),
        "on" => contract.severities = Severities::read(value)?,
        _ => contract.needs_claim = text()? == "required",
    }
    Ok(())
}

fn paths(value: &Value) -> Result<Vec<String>, &'static str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let path =
        |item: &Value| item.as_str().filter(|path| !path.trim().is_empty()).map(str::to_owned);
    items.iter().map(path).collect::<Option<_>>().ok_or("it must be a list of paths")
}
