//! How long a server asked us to wait, in any of the ways that servers say it.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use muleteer_core::FaultKind;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::header;

/// No quota lasts longer, and anything longer could overflow a clock.
pub const MAX_WAIT: Duration = Duration::from_secs(32 * 24 * 60 * 60);

pub(super) fn requested(
    kind: FaultKind,
    headers: &HeaderMap,
    error: &Value,
    message: &str,
    now: Timestamp,
) -> Option<Duration> {
    let wait = in_fields(error, now)
        .or_else(|| in_headers(headers, now))
        .or_else(|| in_message(message, now));
    let wait = wait.or_else(|| until_refill(headers, now).filter(|_| kind == FaultKind::RateLimit));
    wait.map(|wait| wait.min(MAX_WAIT))
}

fn in_fields(error: &Value, now: Timestamp) -> Option<Duration> {
    let resets_at =
        error["resets_at"].as_i64().and_then(|second| Timestamp::from_second(second).ok());
    resets_at.map(|time| until(time, now)).or_else(|| seconds(error["resets_in_seconds"].as_f64()?))
}

fn in_headers(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let precise = header(headers, "retry-after-ms")
        .and_then(|millis| seconds(millis.parse::<f64>().ok()? / 1e3));
    precise.or_else(|| parse_wait(header(headers, "retry-after")?, now))
}

/// "Please try again in 1m2.5s.", or "You will regain access on 2027-01-01 at 00:00 UTC."
fn in_message(message: &str, now: Timestamp) -> Option<Duration> {
    let message = message.to_lowercase();
    let after =
        |lead| Some(message.split_once(lead)?.1.split_whitespace().take(4).collect::<Vec<_>>());
    if let Some([date, "at", time, ..]) = after("regain access on ").as_deref() {
        return parse_wait(&format!("{date}T{time}Z"), now);
    }
    let rest = ["try again in ", "retry in ", "retry after ", "reset after ", "resets in "]
        .into_iter()
        .find_map(after)?;
    (1..=rest.len()).rev().find_map(|count| {
        parse_span(rest[..count].join(" ").trim_end_matches(|c: char| !c.is_alphanumeric()))
    })
}

/// The time until every limit that has nothing left is whole again.
fn until_refill(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let spent =
        headers.iter().filter(|(name, left)| name.as_str().contains("ratelimit") && *left == "0");
    let resets = spent
        .filter_map(|(name, _)| name.as_str().split_once("remaining"))
        .map(|(a, b)| format!("{a}reset{b}"));
    resets.filter_map(|name| parse_wait(header(headers, &name)?, now)).max()
}

/// Seconds, a span such as `6m0s`, or a date as HTTP or RFC 3339 writes it.
fn parse_wait(text: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(number) = text.parse::<f64>() {
        // A number too large to be a wait is a Unix time, in seconds or in milliseconds.
        let unix = if number > 1e12 { number / 1e3 } else { number };
        return seconds(if number > 1e9 {
            (unix - now.as_second() as f64).max(0.0)
        } else {
            number
        });
    }
    let date = || {
        text.parse()
            .or_else(|_| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text))
            .ok()
    };
    parse_span(text).or_else(|| date().map(|time| until(time, now)))
}

fn parse_span(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

fn until(time: Timestamp, now: Timestamp) -> Duration {
    time.duration_since(now).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn millis(headers: &[(&'static str, &str)], error: &Value, message: &str) -> Option<u128> {
        let headers = headers
            .iter()
            .map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        requested(FaultKind::RateLimit, &headers, error, message, now).map(|wait| wait.as_millis())
    }

    #[test]
    fn reads_headers() {
        let spent_tokens = ("x-ratelimit-remaining-tokens", "0");
        for (headers, expected) in [
            (&[("retry-after", "7")][..], Some(7_000)),
            (&[("retry-after", "7"), ("retry-after-ms", "250")], Some(250)),
            (&[("retry-after", "Tue, 01 Jan 2030 00:01:00 GMT")], Some(60_000)),
            (&[("retry-after", "Mon, 31 Dec 2029 00:00:00 GMT")], Some(0)),
            (&[("retry-after", "99999999")], Some(MAX_WAIT.as_millis())),
            (&[("retry-after", "-1")], None),
            (&[("retry-after", "NaN")], None),
            (
                &[
                    spent_tokens,
                    ("x-ratelimit-reset-tokens", "6m0s"),
                    ("x-ratelimit-reset-requests", "1h"),
                ],
                Some(360_000),
            ),
            (
                &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1893456005000")],
                Some(5_000),
            ),
            (
                &[
                    ("anthropic-ratelimit-tokens-remaining", "0"),
                    ("anthropic-ratelimit-tokens-reset", "2030-01-01T00:00:09Z"),
                ],
                Some(9_000),
            ),
        ] {
            assert_eq!(millis(headers, &Value::Null, ""), expected, "{headers:?}");
        }
    }

    #[test]
    fn reads_bodies() {
        assert_eq!(millis(&[], &json!({ "resets_at": 1_893_456_030 }), ""), Some(30_000));
        for (message, expected) in [
            ("Please try again in 20ms. Visit the docs.", Some(20)),
            ("Please try again in 1m2.5s.", Some(62_500)),
            ("Please retry after 6 seconds.", Some(6_000)),
            ("limited (reset after 2m 30s)", Some(150_000)),
            ("You will regain access on 2030-01-02 at 00:00 UTC.", Some(86_400_000)),
            ("Try again in a while", None),
        ] {
            assert_eq!(millis(&[], &Value::Null, message), expected, "{message}");
        }
    }
}
