//! The small pieces that every section uses.

use jiff::SignedDuration;
use maud::{Markup, Render, html};
use muleteer_core::{Fault, Usage};
use serde_json::Value;

use crate::figures;
use crate::text::escape;

/// Untrusted text. Markup, control characters and direction overrides in it are escaped.
pub(super) struct Text<'a>(pub(super) &'a str);

impl Render for Text<'_> {
    fn render_to(&self, page: &mut String) {
        escape(self.0).as_ref().render_to(page);
    }
}

/// A run's or a step's status. The name is also the CSS class that colours it.
pub(super) fn badge(status: &'static str) -> Markup {
    html! { span.badge.(status) { (status) } }
}

/// The HTML id of a step's details. It uses the index, since a step's id comes from the script.
pub(super) fn anchor(place: usize) -> String {
    format!("step-{}", place + 1)
}

pub(super) fn fault(fault: &Fault) -> Markup {
    html! {
        p.notice.error {
            (Text(&fault.message))
            @if let Some(hint) = &fault.hint { br; span.muted { (Text(hint)) } }
        }
    }
}

pub(super) fn prose(text: &str) -> Markup {
    // A parser drops the line break that opens a `pre`.
    html! { pre tabindex="0" { "\n" (Text(text)) } }
}

pub(super) fn value(value: &Value) -> Markup {
    value.as_str().map_or_else(|| prose(&format!("{value:#}")), prose)
}

pub(super) fn cost(usage: Usage) -> String {
    match (usage.cost, usage.tokens.total()) {
        (Some(cost), _) => figures::dollars(cost),
        (None, 0) => "none".to_owned(),
        (None, _) => "unpriced".to_owned(),
    }
}

/// Finer than [`figures::duration`], since attempts that take under a second are drawn too.
pub(super) fn duration(length: SignedDuration) -> String {
    match length.as_millis().max(0) {
        millis @ ..1_000 => format!("{millis}ms"),
        millis @ 1_000..10_000 => format!("{:.1}s", millis as f64 / 1e3),
        _ => figures::duration(length),
    }
}

/// `part` of `whole`, as a length in CSS.
pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}
