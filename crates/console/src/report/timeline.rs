//! When each attempt ran.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use muleteer_app::report::{AttemptDetails, Details};
use muleteer_core::StepStatus;

use super::parts::{Text, anchor, duration, percent};

const MOST_TICKS: u32 = 6;
/// The lengths between ticks, in seconds. Beyond the last, it doubles.
const ROUND: [f64; 22] = [
    0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0,
    120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0,
];

/// A run's own time, which stands still between passes.
#[derive(Clone, Copy)]
pub(super) struct Clock<'a> {
    passes: &'a [(Timestamp, Timestamp)],
}

impl<'a> Clock<'a> {
    pub(super) fn new(passes: &'a [(Timestamp, Timestamp)]) -> Self {
        Self { passes }
    }

    pub(super) fn length(self) -> SignedDuration {
        self.reading(Timestamp::MAX)
    }

    /// One that never ended lasted as long as its pass.
    pub(super) fn length_of(self, attempt: &AttemptDetails) -> SignedDuration {
        let pass = self.passes.iter().rfind(|(start, _)| *start <= attempt.started_at);
        let end = attempt.ended_at.or(pass.map(|&(_, end)| end)).unwrap_or(attempt.started_at);
        attempt.started_at.duration_until(end).max(SignedDuration::ZERO)
    }

    fn reading(self, at: Timestamp) -> SignedDuration {
        let within = |&(start, end): &(Timestamp, Timestamp)| {
            start.duration_until(at.min(end)).max(SignedDuration::ZERO)
        };
        self.passes.iter().map(within).sum()
    }
}

pub(super) fn draw(details: &Details, clock: Clock<'_>) -> Markup {
    let whole = clock.length().as_secs_f64();
    let share = |length: SignedDuration| percent(length.as_secs_f64(), whole);
    let steps = details.report.view.steps.iter().zip(&details.steps);
    html! {
        .panel.scrolls tabindex="0" {
            .timeline {
                .rules {
                    @for tick in ticks(whole) { span style={ "left:" (share(tick)) } { (duration(tick)) } }
                    @for (start, _) in details.passes.iter().skip(1) {
                        span.resumed style={ "left:" (share(clock.reading(*start))) } {}
                    }
                }
                @for (place, (step, more)) in steps.enumerate() {
                    a.lane href={ "#" (anchor(place)) } {
                        span.label { bdi { (Text(&step.label)) } }
                        span.track {
                            @for (index, attempt) in more.attempts.iter().enumerate() {
                                @let length = clock.length_of(attempt);
                                @let outcome = outcome(attempt, step.status, index + 1 == more.attempts.len());
                                span.attempt.(outcome)
                                    title={ (outcome) ", " (duration(length)) ", " (Text(&attempt.route.to_string())) }
                                    style={ "left:" (share(clock.reading(attempt.started_at))) ";width:" (share(length)) } {}
                            }
                        }
                    }
                }
            }
        }
        p.caption {
            "A bar is an attempt. One that failed is striped."
            @if details.passes.len() > 1 { " A dashed line is a resume; the wait before it is left out." }
        }
    }
}

/// How an attempt ended, in the words of a step's status.
pub(super) fn outcome(attempt: &AttemptDetails, step: StepStatus, is_last: bool) -> &'static str {
    let status = match (&attempt.fault, attempt.ended_at) {
        (Some(fault), _) if fault.kind == muleteer_core::FaultKind::Cancelled => {
            StepStatus::Cancelled
        }
        (Some(_), _) => StepStatus::Error,
        (None, Some(_)) => StepStatus::Ok,
        (None, None) if is_last && step == StepStatus::Running => StepStatus::Running,
        (None, None) => StepStatus::Cancelled,
    };
    status.name()
}

/// Round times, none so near the end that its label would not fit.
fn ticks(whole: f64) -> impl Iterator<Item = SignedDuration> {
    let hours = std::iter::successors(Some(7200.0), |length| Some(length * 2.0));
    let gap = ROUND.into_iter().chain(hours).find(|gap| gap * f64::from(MOST_TICKS) >= whole);
    let times = (0..MOST_TICKS).map(move |count| gap.unwrap_or(whole) * f64::from(count));
    times
        .filter(move |&time| time <= whole * 0.93)
        .map(|time| SignedDuration::from_millis((time * 1e3).round() as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_between_passes_is_left_out() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let passes = [(at(10), at(40)), (at(9000), at(9020))];
        let clock = Clock::new(&passes);
        assert_eq!((clock.reading(at(9005)).as_secs(), clock.length().as_secs()), (35, 50));
        let labels: Vec<_> = ticks(50.0).map(duration).collect();
        assert_eq!(labels, ["0ms", "10s", "20s", "30s", "40s"]);
    }
}
