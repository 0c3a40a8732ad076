//! A stretch of time, as users write it.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use muleteer_core::{Fault, FaultKind};

/// From `since`, up to but not including `until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum PeriodBound {
    Since,
    Until,
}

impl Period {
    /// What a menu offers as `since`.
    pub const PRESETS: [&str; 3] = ["24h", "7d", "30d"];

    /// Each end is an age, a date or a time, and `since` may be `all`. A date counts in full.
    pub fn parse(since: &str, until: Option<&str>) -> Result<Self, Fault> {
        Self::seen_from(&Timestamp::now().to_zoned_datetime(TimeZone::system()), since, until)
    }

    fn seen_from(now: &ZonedDateTime, since: &str, until: Option<&str>) -> Result<Self, Fault> {
        let read = |text: &str, end| {
            instant(text.trim(), end, now).ok_or_else(|| {
                Fault::new(FaultKind::Usage, format!("`{text}` is not an age, a date or a time"))
                    .hint("write it like 24h, 7d, 2026-03-31 or \"2026-03-31 14:00\"")
            })
        };
        let period = Self {
            since: read(since, PeriodBound::Since)?,
            until: until.map_or(Ok(now.timestamp()), |until| read(until, PeriodBound::Until))?,
        };
        if period.since >= period.until {
            let until = until.unwrap_or("now");
            let message = format!("there is no time from {since} until {until}");
            return Err(Fault::new(FaultKind::Usage, message)
                .hint("give a --since that is earlier, or `--since all`"));
        }
        Ok(period)
    }
}

fn instant(text: &str, end: PeriodBound, now: &ZonedDateTime) -> Option<Timestamp> {
    if text == "all" && end == PeriodBound::Since {
        return Some(Timestamp::UNIX_EPOCH);
    }
    // An age needs a unit, or `14:00` would be read as one.
    if let Some(age) = text.parse::<Span>().ok().filter(|_| text.contains(char::is_alphabetic)) {
        return Some(now.checked_sub(age.abs()).ok()?.timestamp());
    }
    text.parse().ok().or_else(|| {
        let local: DateTime = text.parse().ok()?;
        let is_a_date = local.time() == Time::MIN && !text.contains(['T', 't', ' ']);
        let local =
            if is_a_date && end == PeriodBound::Until { local.tomorrow().ok()? } else { local };
        Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(since: &str, until: Option<&str>) -> Result<String, String> {
        let now: Timestamp = "2026-03-31T12:00:00Z".parse().unwrap();
        let now = now.to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(2)));
        let period = Period::seen_from(&now, since, until).map_err(|fault| fault.message)?;
        Ok(format!("{} {}", period.since.strftime("%F %R"), period.until.strftime("%F %R")))
    }

    #[test]
    fn reads_ages_dates_and_times() {
        for (since, until, in_utc) in [
            ("24h", None, "2026-03-30 12:00 2026-03-31 12:00"),
            (" 2 weeks ago ", Some("7d"), "2026-03-17 12:00 2026-03-24 12:00"),
            ("all", Some("2026-03-01 00:00"), "1970-01-01 00:00 2026-02-28 22:00"),
            ("2026-03-10", Some("2026-03-10"), "2026-03-09 22:00 2026-03-10 22:00"),
            ("2026-03-10T08:30:00Z", Some("2026-03-10T11:00"), "2026-03-10 08:30 2026-03-10 09:00"),
        ] {
            assert_eq!(read(since, until).unwrap(), in_utc);
        }
    }

    #[test]
    fn refuses_what_is_no_period() {
        for since in ["", "7", "14:00:00", "soon", "2026-02-30", "19000y"] {
            assert_eq!(
                read(since, None),
                Err(format!("`{since}` is not an age, a date or a time"))
            );
        }
        assert_eq!(read("1d", Some("2d")).unwrap_err(), "there is no time from 1d until 2d");
    }
}
