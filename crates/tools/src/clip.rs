//! Cuts text to a size that a model can take.
//!
//! Text is redacted before it is cut, because half a key is no longer recognised.

use muleteer_core::Secrets;
use muleteer_core::text::headline;

use crate::tool::MAX_OUTPUT_BYTES;

const MAX_LINES: usize = 2_000;

/// Redacts `text` and cuts it to one output, with a notice.
pub(crate) fn clip_output(text: String, secrets: &Secrets) -> String {
    let text = secrets.redact(text);
    match fitting_start(&text) {
        kept if kept.len() == text.len() => text,
        kept => format!("{kept}\n[Cut after {} of {} bytes.]", kept.len(), text.len()),
    }
}

/// Redacts `text` and puts it on one line of at most `limit` characters.
pub(crate) fn clip_line(text: &str, limit: usize, secrets: &Secrets) -> String {
    one_line(&secrets.redact(text.to_owned()), limit)
}

/// As much of the start of `redacted` as one output may hold.
pub(crate) fn fitting_start(redacted: &str) -> &str {
    let text = &redacted[..redacted.floor_char_boundary(MAX_OUTPUT_BYTES)];
    text.match_indices('\n').nth(MAX_LINES - 1).map_or(text, |(end, _)| &text[..=end])
}

/// The innermost cause of `error`, which is the one that says what happened.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&causes.last().unwrap_or(error).to_string(), 500)
}

fn one_line(text: &str, limit: usize) -> String {
    headline(&text.split_whitespace().collect::<Vec<_>>().join(" "), limit)
}
