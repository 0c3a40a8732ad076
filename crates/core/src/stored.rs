//! Tells what a newer Muleteer has stored from what is damaged. Stored enums only gain variants.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Error, Value};

use crate::{Fault, FaultKind};

/// Parses `json`. Gives `None` if it holds a variant, at any depth, that this version does not know.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<Option<T>, Error> {
    let known = if_known(serde_json::from_str(json))?;
    if known.is_none() {
        // Parsing stopped at the variant, and what follows may be damaged.
        serde_json::from_str::<IgnoredAny>(json)?;
    }
    Ok(known)
}

/// Like [`parse`], for a `value` that is known to be JSON.
pub fn from_value<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<Option<T>, Error> {
    if_known(T::deserialize(value))
}

/// The refusal to act on the run called `name`, part of which this version cannot read.
pub fn needs_upgrade(name: &str) -> Fault {
    Fault::new(FaultKind::Journal, format!("a newer Muleteer has written to run {name}"))
        .hint("upgrade Muleteer; `status` and `logs` show what this version can read")
}

fn if_known<T>(parsed: Result<T, Error>) -> Result<Option<T>, Error> {
    match parsed {
        // serde_json has no error code for this. The test below holds it to its wording.
        Err(error) if error.to_string().starts_with("unknown variant") => Ok(None),
        parsed => parsed.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Event;

    #[test]
    fn an_unknown_kind_is_told_from_damage() {
        assert_eq!(parse(r#"{"log": "a"}"#).unwrap(), Some(Event::Log("a".to_owned())));
        for newer in [
            r#""novel""#,
            r#"{"novel": {"a": 1}}"#,
            r#"{"progress": {"step": "a", "event": {"novel": 1}}}"#,
            r#"{"progress": {"step": "a", "event": {"said": {"message": {"novel": 1}}}}}"#,
            r#"{"swallowed": {"kind": "novel", "message": "a"}}"#,
        ] {
            assert_eq!(parse::<Event>(newer).unwrap(), None, "{newer}");
        }
        for damaged in [
            "",
            "7",
            "{}",
            r#"{"novel": {"a"#,
            r#"{"log": 7}"#,
            r#"{"step_reused": {}}"#,
            r#"{"step_reused": "unknown variant"}"#,
        ] {
            assert!(parse::<Event>(damaged).is_err(), "{damaged}");
        }
    }
}
