//! From a program's account of a failure to a fault.

use std::time::Duration;

use jiff::civil::Time;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use muleteer_core::{Fault, FaultKind, Model};
use muleteer_wire::Client;

use super::Package;

/// The programs' own words, in lower case. The first match wins.
const PHRASES: [(FaultKind, &[&str]); 6] = [
    (
        FaultKind::Authentication,
        &["not logged in", "run /login", "no api key", "no models available", "token has expired"],
    ),
    (FaultKind::ContextOverflow, &["prompt is too long"]),
    (FaultKind::Timeout, &["timed out", "timeout"]),
    (
        FaultKind::Network,
        &[
            "connection error",
            "unable to connect",
            "connection refused",
            "connection dropped",
            "proxy refused",
            "can't reach the api server",
            "no internet route",
            "econnrefused",
            "enotfound",
            "fetch failed",
        ],
    ),
    // After the network's phrases, because ports and proxies refuse too.
    (FaultKind::Refused, &["refus", "content_filter", "usage policy"]),
    (
        FaultKind::CutStream,
        &[
            "stream ended",
            "was lost",
            "terminated",
            "malformed",
            "mid-response",
            "incomplete",
            "closed",
        ],
    ),
];

/// How a subscription says that it is used up, whatever the status.
const SPENT: [&str; 7] = [
    "you've hit your",
    "you have hit your",
    "you've reached your",
    "usage limit reached",
    "hour limit reached",
    "weekly limit reached",
    "out of extra usage",
];

/// A failure as a program reports it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Report {
    /// Where the program leaves no doubt.
    pub(crate) kind: Option<FaultKind>,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    /// The provider's error, or else the program's own words.
    pub(crate) body: String,
    /// When a spent subscription is whole again.
    pub(crate) resets_at: Option<Timestamp>,
}

impl Report {
    pub(crate) fn of(kind: FaultKind, words: &str) -> Self {
        Self { kind: Some(kind), body: words.to_owned(), ..Self::default() }
    }

    pub(super) fn fault(self, package: &Package, model: &Model, signs_in: bool) -> Fault {
        let (title, name) = (package.title, model.name());
        let status = self.status.filter(|&status| status >= 400);
        let mut fault = Client::diagnose(model, status.unwrap_or(200), &self.headers, &self.body);
        let is_spent = self.resets_at.is_some() || mentions(&self.body, &SPENT);
        let is_providers = status.is_some() || self.body.starts_with('{');
        let own_kind = (self.kind)
            .or((is_spent && (signs_in || !is_providers)).then_some(FaultKind::Quota))
            .or_else(|| kind_of(&self.body).filter(|_| !is_providers));

        if own_kind.is_some() || !is_providers {
            let words = Client::quote(model, &self.body);
            fault.message =
                format!("{title} could not go on with {name}: {}", words.trim_end_matches('.'));
        }
        if let Some(kind) = own_kind.filter(|&kind| kind != fault.kind) {
            fault =
                Fault { kind, ..fault }.hint("resume the run, or choose another runner or model");
        }
        let now = ZonedDateTime::now();
        match fault.kind {
            FaultKind::Quota => {
                let reset = self.resets_at.or_else(|| reset_in(&self.body, &now));
                let wait = reset.map(|reset| reset.duration_since(now.timestamp()));
                if let Some(wait) = wait.and_then(|wait| Duration::try_from(wait).ok()) {
                    fault = fault.after(wait.min(LONGEST_WAIT));
                }
                if signs_in {
                    fault = fault.hint(
                        "resume the run when the limit resets, or add another route to its group",
                    );
                }
                fault
            }
            FaultKind::Authentication if signs_in => package.signed_out(model),
            FaultKind::UnknownModel if signs_in => {
                fault.hint(format!("check that {title} offers `{}` with your sign-in", model.id))
            }
            _ => fault,
        }
    }
}

/// No subscription's limit lasts longer.
const LONGEST_WAIT: Duration = Duration::from_secs(32 * 24 * 60 * 60);

impl Package {
    /// The fault for a process that ended before its final event.
    pub(super) fn died(&self, model: &Model, started: bool, status: &str, stderr: &str) -> Fault {
        if model.base_url.is_empty() && kind_of(stderr) == Some(FaultKind::Authentication) {
            return self.signed_out(model);
        }
        // One that cannot even start will do no better on a second try.
        let (kind, what) = if started {
            (FaultKind::CutStream, "ended before it had finished")
        } else {
            (FaultKind::Refused, "did not start")
        };
        let words = Client::quote(model, stderr);
        let colon = if words.is_empty() { "" } else { ": " };
        self.broken(kind, &format!("{what} ({status}){colon}{words}"))
    }

    /// The fault for a program that does not behave as it should.
    pub(super) fn broken(&self, kind: FaultKind, what: &str) -> Fault {
        Fault::new(kind, format!("{} {what}", self.title)).hint(format!(
            "choose another runner, or try the tested version: `{}`",
            self.install_command()
        ))
    }

    fn signed_out(&self, model: &Model) -> Fault {
        let message = format!("{} has no valid sign-in for {}", self.title, model.name());
        Fault::new(FaultKind::Authentication, message)
            .hint(format!("sign in with `{}`, or choose another model", self.sign_in))
    }
}

fn mentions(words: &str, phrases: &[&str]) -> bool {
    let words = words.to_lowercase().replace('’', "'");
    phrases.iter().any(|phrase| words.contains(phrase))
}

fn kind_of(words: &str) -> Option<FaultKind> {
    PHRASES.iter().find(|(_, phrases)| mentions(words, phrases)).map(|&(kind, _)| kind)
}

/// Reads "limit reached|1798000000", "resets 3pm (Europe/Berlin)" and "resets Jan 2, 9:30am".
fn reset_in(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Some(second) = words.rsplit_once('|').and_then(|(_, end)| end.trim().parse().ok()) {
        return Timestamp::from_second(second).ok();
    }
    let rest = words.split_once("resets ")?.1;
    let zone = rest.split(['(', ')']).nth(1).and_then(|name| TimeZone::get(name).ok());
    let now = zone.map_or_else(|| now.clone(), |zone| now.with_time_zone(zone));
    let parts: Vec<&str> =
        rest.split([' ', ',', '.', '"']).filter(|part| !part.is_empty()).collect();
    let time = parts.iter().take(5).find_map(|part| {
        Time::strptime("%I:%M%p", part).or_else(|_| Time::strptime("%I%p", part)).ok()
    })?;
    let day = parts.get(..2).and_then(|parts| strtime::parse("%b %d", parts.join(" ")).ok());
    let (today, period) = match day {
        Some(day) => (now.with().month(day.month()?).day(day.day()?), 1.year()),
        None => (now.with(), 1.day()),
    };
    let reset = today.time(time).build().ok()?;
    Some(if reset > now { reset } else { reset.checked_add(period).ok()? }.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_failure_is_not_a_refusal() {
        for words in [
            "Connection error.: connect ECONNREFUSED 127.0.0.1:9",
            "Connection error.: read ECONNRESET",
            "Connection refused — a firewall or proxy may be blocking it (ECONNREFUSED)",
            "Connection dropped (ECONNRESET). Check the gateway set in ANTHROPIC_BASE_URL",
            "Can't reach the API server — check your internet or DNS (EAI_AGAIN)",
            "No internet route — check your connection or VPN (ENETUNREACH)",
            "the proxy refused the tunnel: check its credentials and that it allows this host",
            "Unable to connect to API: sign in to network or proxy (RedirectRefused)",
        ] {
            assert_eq!(kind_of(words), Some(FaultKind::Network), "{words}");
        }
        assert_eq!(kind_of("The model refused to complete the request"), Some(FaultKind::Refused));
    }

    #[test]
    fn a_reset_is_the_next_such_time_in_its_own_zone() {
        let now: ZonedDateTime = "2026-12-25T15:30[UTC]".parse().unwrap();
        for (words, reset) in [
            ("You've hit your limit · resets 5pm", Some("2026-12-25T17:00:00Z")),
            ("5-hour limit reached ∙ resets 4pm (Europe/Berlin)", Some("2026-12-26T15:00:00Z")),
            (
                "You've hit your weekly limit · resets Jan 2, 9:30am (UTC)",
                Some("2027-01-02T09:30:00Z"),
            ),
            ("Claude AI usage limit reached|1798300000", Some("2026-12-26T15:46:40Z")),
            ("You've hit your limit · resets soon", None),
        ] {
            assert!(mentions(words, &SPENT), "{words}");
            assert_eq!(reset_in(words, &now).map(|at| at.to_string()).as_deref(), reset, "{words}");
        }
    }
}
