//! Numbers within bounds.

use serde_json::Value;

use super::{Position, Rules};

/// Above this, a float no longer holds every integer.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

/// How far to keep from an exclusive bound.
const MARGIN: f64 = 1e-6;

pub(super) fn fitting(rules: &Rules<'_>, position: Position<'_>, integer: bool) -> Option<Value> {
    let limits = |keyword| rules.all(keyword).filter_map(Value::as_f64);
    let floor = |keyword| limits(keyword).fold(f64::NEG_INFINITY, f64::max);
    let ceiling = |keyword| limits(keyword).fold(f64::INFINITY, f64::min);
    let low = floor("minimum").max(floor("exclusiveMinimum") + MARGIN);
    let high = ceiling("maximum").min(ceiling("exclusiveMaximum") - MARGIN);
    let multiple = limits("multipleOf").find(|&step| step > 0.0);

    let preferred = match position.name {
        name if name.reports_problem() => 0.0,
        name if name.is_score() && high.abs() < MAX_EXACT => high,
        _ => position.ordinal as f64,
    };
    let step = match multiple {
        Some(step) if !integer => step,
        Some(step) => {
            (1..=1000).map(|times| step * f64::from(times)).find(|step| step.fract() == 0.0)?
        }
        None => 1.0,
    };
    let (first, last) = ((low / step).ceil(), (high / step).floor());
    let variant = position.variant as f64;
    let number = if !integer && multiple.is_none() && last - first < variant {
        // Too few whole numbers lie between the bounds.
        (low <= high).then(|| low + (high - low) / (variant + 2.0))?
    } else {
        let best = (first <= last).then(|| (preferred / step).round().clamp(first, last))?;
        // Variants count down from the best choice, and then on from above it.
        (if best - variant >= first { best - variant } else { (first + variant).min(last) }) * step
    };
    Some(if number.fract() == 0.0 && number.abs() <= MAX_EXACT {
        (number as i64).into()
    } else {
        number.into()
    })
}
