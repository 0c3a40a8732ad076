//! Which arm of a rollout a run is in.

use muleteer_config::{Binding, Program, Settings};
use muleteer_core::{Arm, Key};

use crate::RoutingContext;

/// The run's arm, and what the rollout asserts for it.
///
/// A run whose `overrides` replace all that the rollout would change is in neither arm.
pub(crate) fn draw(
    settings: &Settings,
    context: &RoutingContext,
    overrides: &Binding,
) -> Option<(Arm, Binding)> {
    let of = |program: &str| settings.rollouts.iter().find(|rollout| rollout.program == program);
    let rollout = of(&context.program).or_else(|| of(Program::DEFAULT))?;
    if overrides.clone().over(rollout.binding()) == *overrides {
        return None;
    }
    let name = rollout.name.as_ref().unwrap_or(&rollout.program);
    let treated = position(name, &context.run) < rollout.percent;
    Some((
        Arm { rollout: name.clone(), treated },
        if treated { rollout.binding() } else { Binding::default() },
    ))
}

/// A fixed point from 0 up to 100, so that raising the percentage only adds runs.
fn position(rollout: &str, run: &str) -> f64 {
    let digest = Key::of([rollout, run].as_slice().into());
    let hash = u128::from_str_radix(digest.as_str(), 16).unwrap_or_default();
    (hash % 1_000_000) as f64 / 10_000.0
}
