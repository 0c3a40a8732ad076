//! Changes one member of a JSON object, and leaves every other byte as it is.
//!
//! The rest is never decoded, since JavaScript writes strings that Rust cannot hold.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;

/// The text of a JSON object.
pub(super) struct Object<'a> {
    text: &'a str,
    /// Where each member's value is.
    values: BTreeMap<String, Range<usize>>,
    /// How many objects this one is nested in.
    depth: usize,
}

impl<'a> Object<'a> {
    pub(super) fn parse(text: &'a str, depth: usize) -> serde_json::Result<Self> {
        let span = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        };
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
        let values = members.into_iter().map(|(key, value)| (key, span(value))).collect();
        Ok(Self { text, values, depth })
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        self.values.get(key).map(|span| &self.text[span.clone()])
    }

    /// Whether the object has no member other than `key`.
    pub(super) fn has_only(&self, key: &str) -> bool {
        self.values.keys().all(|other| other == key)
    }

    /// `value` as JSON, indented to be one of the object's members.
    pub(super) fn lay_out(&self, value: &Value) -> String {
        format!("{value:#}").replace('\n', &self.line_break(1))
    }

    /// The object's text, with `json` as the value of `key`.
    pub(super) fn with(&self, key: &str, json: &str) -> String {
        let member = format!("{}{}: {json}", self.line_break(1), Value::from(key));
        match (self.values.get(key), self.end_of_member_before(usize::MAX)) {
            (Some(span), _) => self.spliced(span.clone(), json),
            (None, Some(end)) => self.spliced(end..end, &format!(",{member}")),
            (None, None) => self.spliced(self.inside(), &(member + &self.line_break(0))),
        }
    }

    /// The object's text, without the member `key`.
    pub(super) fn without(&self, key: &str) -> String {
        let Some(span) = self.values.get(key) else { return self.text.to_owned() };
        let Range { start, end } = self.inside();
        let cut = match (self.end_of_member_before(span.start), self.text[span.end..].find(',')) {
            (Some(previous), _) => previous..span.end,
            (None, Some(comma)) => start..span.end + comma + 1,
            (None, None) => start..end,
        };
        self.spliced(cut, "")
    }

    fn end_of_member_before(&self, offset: usize) -> Option<usize> {
        self.values.values().map(|span| span.end).filter(|&end| end < offset).max()
    }

    /// The range between the object's braces.
    fn inside(&self) -> Range<usize> {
        self.text.len() - self.text.trim_start().len() + 1..self.text.trim_end().len() - 1
    }

    fn line_break(&self, deeper: usize) -> String {
        format!("\n{}", "  ".repeat(self.depth + deeper))
    }

    fn spliced(&self, span: Range<usize>, new: &str) -> String {
        [&self.text[..span.start], new, &self.text[span.end..]].concat()
    }
}
