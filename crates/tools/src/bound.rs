//! Keeps text from elsewhere to a size that a model can take.

use crate::job::{Context, MAX_OUTPUT};

const MAX_LINES: usize = 2_000;

/// `text`, redacted first so that no cut can leave half a key, and then cut with a notice.
pub(crate) fn bounded(text: String, context: &Context) -> String {
    let text = context.secrets.redact(text);
    match fitting(&text) {
        kept if kept.len() == text.len() => text,
        kept => format!("{kept}\n[Cut after {} of {} bytes.]", kept.len(), text.len()),
    }
}

/// As much of the start of `text` as one output may hold.
pub(crate) fn fitting(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(MAX_OUTPUT)];
    text.match_indices('\n').nth(MAX_LINES - 1).map_or(text, |(end, _)| &text[..=end])
}

/// `text` on one line of at most `limit` characters.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    muleteer_core::text::headline(&text.split_whitespace().collect::<Vec<_>>().join(" "), limit)
}

/// The innermost cause of `error`, which is the one that says what happened.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&causes.last().unwrap_or(error).to_string(), 500)
}
