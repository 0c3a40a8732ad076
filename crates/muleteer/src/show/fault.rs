//! A fault as users see it: what happened, where, and what to do next.

use console::measure_text_width;
use muleteer_core::{Fault, Location};

use super::paint::{Paint, escape};

/// How much of a line is shown on each side of the place, since a script may be one long line.
const CONTEXT: usize = 60;

pub(crate) fn render(heading: &str, fault: &Fault, paint: Paint) -> String {
    let mut text = format!("{} {}\n", paint.red(&format!("{heading}:")), escape(&fault.message));
    text.extend(fault.location.as_deref().and_then(|location| excerpt(location, paint)));
    text.extend(fault.hint.as_deref().map(|advice| hint(advice, paint)));
    text
}

pub(crate) fn hint(advice: &str, paint: Paint) -> String {
    format!("{} {}\n", paint.cyan("hint:"), escape(advice))
}

fn excerpt(Location { line, column, excerpt, .. }: &Location, paint: Paint) -> Option<String> {
    let characters: Vec<char> =
        excerpt.as_ref()?.chars().map(|c| if c == '\t' { ' ' } else { c }).collect();
    let place = column.saturating_sub(1).min(characters.len());
    let shown = |part: &[char]| escape(&String::from_iter(part)).into_owned();
    let before = shown(&characters[place.saturating_sub(CONTEXT)..place]);
    let after = shown(&characters[place..characters.len().min(place + CONTEXT)]);
    let gutter = format!("  {line} | ");
    let lead = " ".repeat(gutter.len() + measure_text_width(&before));
    Some(format!("{}{before}{after}\n{lead}{}\n", paint.dim(&gutter), paint.red("^")))
}
