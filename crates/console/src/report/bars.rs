//! Bar charts, and the charts of a run's cost.

use maud::{Markup, html};
use muleteer_app::view::details::{RunDetails, Share};
use muleteer_core::Usage;
use muleteer_core::text::counted;

use super::parts::{Text, cost, percent};
use crate::figures;

pub(super) struct Bar {
    pub(super) name: String,
    pub(super) length: f64,
    pub(super) figure: String,
    pub(super) aside: String,
}

/// A bar as long as `full` fills its track. Without that, the longest does.
pub(super) fn chart(title: &str, bars: &[Bar], full: Option<f64>) -> Markup {
    let full = full.unwrap_or_else(|| bars.iter().map(|bar| bar.length).fold(0.0, f64::max));
    html! {
        figure.panel {
            figcaption { (title) }
            @for Bar { name, length, figure, aside } in bars {
                .bar {
                    span.name { bdi { (Text(name)) } " " small.muted { (aside) } }
                    b { (figure) }
                    span.track { span style={ "width:" (percent(*length, full)) } {} }
                }
            }
        }
    }
}

pub(super) fn costs(details: &RunDetails) -> Markup {
    let total = details.report.view.usage;
    let is_priced = total.cost.is_some_and(|cost| cost > 0.0);
    let bar = |name, attempts, usage: Usage| Bar {
        name,
        length: if is_priced { usage.cost.unwrap_or(0.0) } else { usage.tokens.total() as f64 },
        figure: cost(usage),
        aside: format!(
            "{}, {} tokens",
            counted(attempts, "attempt"),
            figures::count(usage.tokens.total())
        ),
    };
    let phases = details.by_phase.iter().map(|Share { of, attempts, usage }| {
        bar(of.clone().unwrap_or_else(|| "No phase".to_owned()), *attempts, *usage)
    });
    let routes = (details.by_route.iter())
        .map(|Share { of, attempts, usage }| bar(of.to_string(), *attempts, *usage));
    let tokens = total.tokens;
    html! {
        .charts {
            (chart("By phase", &phases.collect::<Vec<_>>(), None))
            (chart("By route", &routes.collect::<Vec<_>>(), None))
        }
        p.caption {
            "Tokens: " (figures::count(tokens.input)) " in, " (figures::count(tokens.output)) " out, "
            (figures::count(tokens.cache_read)) " read from a cache and "
            (figures::count(tokens.cache_write)) " written to one. Failed attempts count."
            @if !is_priced { " The bars show tokens, since prices are unknown or zero." }
        }
    }
}
