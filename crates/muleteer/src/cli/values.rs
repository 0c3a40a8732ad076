//! Parsers of flag values. Each error says what to write instead.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use muleteer_core::{Fault, Grant, Thinking};

/// Takes the name of any of `all`. Help and completions list them.
pub(crate) fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name))
        .try_map(move |given| all.into_iter().find(|&one| name(one) == given).ok_or("not a choice"))
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("give both parts, with `=` between them")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Absolute, since a run may be resumed from elsewhere.
pub(super) fn absolute(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text)
}

pub(super) fn grant(text: &str) -> Result<Grant, String> {
    text.parse().map_err(|problem| format!("it {problem}"))
}

pub(super) fn thinking(text: &str) -> Result<Thinking, String> {
    text.parse().map_err(|fault: Fault| fault.hint.unwrap_or(fault.message))
}

pub(crate) fn positive<N: std::str::FromStr + PartialOrd + Default>(
    text: &str,
) -> Result<N, &'static str> {
    text.replace('_', "")
        .parse()
        .ok()
        .filter(|number| *number > N::default())
        .ok_or("give a whole number above zero")
}

pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount above zero, such as 2.50")
}
