//! `{file.json:dotted.path}` tokens, which take part of a name from a file.

use serde_json::Value;

use crate::StepFiles;
use crate::json::dig;

const PASSES: usize = 8;

/// Replaces the tokens of `text`, innermost first. A token that finds no value stays as it is.
pub(super) fn expand(text: &str, files: &StepFiles) -> String {
    let mut text = text.to_owned();
    for _ in 0..PASSES {
        let expanded: String = text
            .split_inclusive('}')
            .map(|piece| replace_last(piece, files).unwrap_or_else(|| piece.to_owned()))
            .collect();
        if expanded == text {
            break;
        }
        text = expanded;
    }
    text
}

/// `piece` has one closing brace, at its end.
fn replace_last(piece: &str, files: &StepFiles) -> Option<String> {
    let (before, token) = piece.strip_suffix('}')?.rsplit_once('{')?;
    let (file, path) = token.split_once(':')?;
    match dig(&files.read_json(&files.bases.locate(file)).ok()?, path)? {
        Value::String(text) => Some(format!("{before}{text}")),
        scalar @ (Value::Number(_) | Value::Bool(_)) => Some(format!("{before}{scalar}")),
        _ => None,
    }
}
