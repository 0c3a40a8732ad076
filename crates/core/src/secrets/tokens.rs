//! Secrets that are known by their shape.

use std::ops::Range;

/// How a token starts, and how many more characters it has at least.
const SHAPES: [(&str, usize); 19] = [
    ("AIza", 35),
    ("AKIA", 16),
    ("ASIA", 16),
    ("gho_", 30),
    ("ghp_", 30),
    ("ghr_", 30),
    ("ghs_", 30),
    ("ghu_", 30),
    ("github_pat_", 40),
    ("glpat-", 20),
    ("gsk_", 40),
    ("hf_", 34),
    ("npm_", 36),
    ("pypi-AgE", 40),
    ("rk_live_", 20),
    ("sk-", 32),
    ("sk_live_", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
];

const KEY_HEADING: &str = "PRIVATE KEY-----";

/// Where the first token or private key in `text` is.
pub(crate) fn find(text: &str) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    (0..bytes.len()).find_map(|at| match bytes[at] {
        b'P' => private_key(text, at),
        b'A' | b'g' | b'h' | b'n' | b'p' | b'r' | b's' | b'x'
            if at == 0 || !is_part(bytes[at - 1]) =>
        {
            let &(prefix, least) =
                SHAPES.iter().find(|(prefix, _)| text[at..].starts_with(prefix))?;
            let rest = &bytes[at + prefix.len()..];
            let rest = &rest[..rest.iter().take_while(|&&byte| is_part(byte)).count()];
            // An identifier such as `npm_config_...` is made of short words, and a token is not.
            let is_random = rest.split(|byte| b"-_".contains(byte)).any(|word| word.len() >= 16);
            (rest.len() >= least && is_random).then(|| at..at + prefix.len() + rest.len())
        }
        _ => None,
    })
}

/// The body of a key whose heading ends with what is `at`.
fn private_key(text: &str, at: usize) -> Option<Range<usize>> {
    let rest = text[at..].strip_prefix(KEY_HEADING)?;
    let is_body =
        |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "+/=\\".contains(c);
    let body = &rest[..rest.find(|c| !is_body(c)).unwrap_or(rest.len())];
    let start = at + KEY_HEADING.len();
    let has_data = body.split_ascii_whitespace().take(2).any(|line| line.len() >= 32);
    has_data.then(|| start..start + body.len())
}

fn is_part(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_told_from_names() {
        let random = "a1B2".repeat(10);
        for prefix in ["ghp_", "sk-ant-api03-", "npm_"] {
            assert_eq!(find(&format!("é={prefix}{random}\n")), Some(3..43 + prefix.len()));
        }
        assert!(find(&format!("-----BEGIN {KEY_HEADING}\n1\t{random}\n")).is_some());
        for name in
            ["npm_config_fetch_retry_max_timeout_for_the_registry", &format!("task-{random}")]
        {
            assert_eq!(find(name), None);
        }
    }
}
