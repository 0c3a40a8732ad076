//! Formats numbers and times for people.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use muleteer_core::Usage;

/// Such as `1.2k tokens, $0.03`. Empty if nothing was used.
pub fn usage(usage: Usage) -> String {
    match (usage.tokens.total(), usage.cost) {
        (0, _) => String::new(),
        (total, None) => format!("{} tokens", count(total)),
        (total, Some(cost)) => format!("{} tokens, {}", count(total), dollars(cost)),
    }
}

/// Such as `950`, `1.2k` or `3.4M`.
pub fn count(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Such as `950 B`, `1.2 kB` or `3.4 MB`.
pub fn bytes(size: u64) -> String {
    match size {
        ..1_000 => format!("{size} B"),
        1_000..999_950 => format!("{:.1} kB", size as f64 / 1e3),
        _ => format!("{:.1} MB", size as f64 / 1e6),
    }
}

/// Rounds to the cent, or to four places below ten cents.
pub fn dollars(cost: f64) -> String {
    if cost == 0.0 || cost >= 0.1 {
        format!("${cost:.2}")
    } else {
        format!("${:.4}", cost.max(0.0001))
    }
}

/// The time from `from` to `to`, to the second.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    duration(from.duration_until(to))
}

/// Such as `42s`, `3m05s` or `1h02m`.
pub(crate) fn duration(length: SignedDuration) -> String {
    match (length.as_millis().max(0) + 500) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `at` on the user's clock.
pub fn local(at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
