//! When each attempt ran.

use jiff::SignedDuration;
use maud::{Markup, html};
use muleteer_app::view::details::RunDetails;

use super::parts::{Text, anchor, duration, percent};
use crate::clock::{Clock, outcome};

const MOST_TICKS: u32 = 6;
/// The lengths between ticks, in seconds. Beyond the last, it doubles.
const ROUND: [f64; 22] = [
    0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0,
    120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0,
];

pub(super) fn draw(details: &RunDetails, clock: Clock<'_>) -> Markup {
    let whole = clock.length().as_secs_f64();
    let share = |length: SignedDuration| percent(length.as_secs_f64(), whole);
    let steps = details.report.view.steps.iter().zip(&details.steps);
    html! {
        .panel.scrolls tabindex="0" {
            .timeline {
                .rules {
                    @for tick in ticks(whole) { span style={ "left:" (share(tick)) } { (duration(tick)) } }
                    @for (start, _) in details.passes.iter().skip(1) {
                        span.resumed style={ "left:" (share(clock.elapsed_at(*start))) } {}
                    }
                }
                @for (place, (step, more)) in steps.enumerate() {
                    a.lane href={ "#" (anchor(place)) } {
                        span.label { bdi { (Text(&step.label)) } }
                        span.track {
                            @for (index, attempt) in more.attempts.iter().enumerate() {
                                @let length = clock.length_of(attempt);
                                @let outcome = outcome(attempt, step.status, index + 1 == more.attempts.len()).name();
                                span.attempt.(outcome)
                                    title={ (outcome) ", " (duration(length)) ", " (Text(&attempt.route.to_string())) }
                                    style={ "left:" (share(clock.elapsed_at(attempt.started_at))) ";width:" (share(length)) } {}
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
    fn ticks_fall_on_round_times() {
        let labels: Vec<_> = ticks(50.0).map(duration).collect();
        assert_eq!(labels, ["0ms", "10s", "20s", "30s", "40s"]);
    }
}
