//! A figure beside the bound that it must keep.

use crate::Result;

pub(crate) struct Target {
    measure: &'static str,
    figure: f64,
    bound: Bound,
}

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub(crate) fn new(measure: &'static str, figure: f64, bound: Bound) -> Self {
        Self { measure, figure, bound }
    }
}

/// Prints the table, and fails if a target is missed.
pub(crate) fn judge(targets: &[Target]) -> Result<()> {
    let mut missed = Vec::new();
    println!("\n| Measure | Figure | Target |\n|---|---|---|");
    for &Target { measure, figure, bound } in targets {
        let (is_met, words) = match bound {
            Bound::AtLeast(least) => (figure >= least, format!("At least {least}")),
            Bound::AtMost(most) => (figure <= most, format!("At most {most}")),
        };
        println!("| {measure} | {figure:.1} | {words} |");
        missed.extend((!is_met).then_some(measure));
    }
    if missed.is_empty() { Ok(()) } else { Err(format!("missed: {}", missed.join("; ")).into()) }
}
