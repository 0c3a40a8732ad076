//! Whether one side is better than another, beyond chance.

use serde::Serialize;

use super::estimate::{Confidence, Estimate, Trials};

/// With fewer on a side, there is no telling how much its runs vary.
pub(super) const LEAST_RUNS: usize = 5;
/// How far below the other's a cheaper side's success rate may yet prove to be.
const MARGIN: f64 = 0.10;
/// The share of the cost that a saving must reach to be worth a change.
const LEAST_SAVING: f64 = 0.05;

/// What is in use, beside what would replace it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    /// What one trial is.
    pub unit: Unit,
    /// The side that would get less work.
    pub current: Sample,
    /// The side that would get more.
    pub proposed: Sample,
    /// How much higher the proposed side's success rate is.
    pub gain: Estimate,
    /// How many dollars less a success costs there.
    pub saving: Option<Estimate>,
}

/// One side.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sample {
    /// A route, or an arm.
    pub name: String,
    /// The runs that it took part in.
    pub runs: usize,
    /// Its steps, or its runs.
    pub trials: u64,
    /// The steps that it answered without being rejected, or the runs that ended `ok`.
    pub succeeded: u64,
    /// Those that files, checks or a verdict speak for.
    pub verified: u64,
    /// `succeeded`, as a share of `trials`.
    pub success_rate: Estimate,
    /// In dollars, failures included. Absent with no success, or without a price.
    pub cost_per_success: Option<Estimate>,
}

/// What is counted. A group routes each step, and a rollout whole runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are the whole story")]
pub enum Unit {
    Step,
    Run,
}

/// Why a side is better, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ground {
    /// A success costs less, and is about as likely.
    Cost,
    /// It succeeds more often, whatever that costs.
    Success,
}

impl Sample {
    /// Absent with fewer than [`LEAST_RUNS`].
    pub(super) fn of(name: &str, trials: &Trials, confidence: Confidence) -> Option<Self> {
        let totals = trials.totals();
        (trials.runs() >= LEAST_RUNS).then(|| Self {
            name: name.to_owned(),
            runs: trials.runs(),
            trials: totals.trials,
            succeeded: totals.good,
            verified: totals.verified,
            success_rate: trials.success(confidence),
            cost_per_success: trials.cost(confidence),
        })
    }
}

impl Evidence {
    pub(super) fn new(unit: Unit, current: Sample, proposed: Sample) -> Self {
        let costs = current.cost_per_success.zip(proposed.cost_per_success);
        Self {
            unit,
            gain: proposed.success_rate.minus(current.success_rate),
            saving: costs.map(|(current, proposed)| current.minus(proposed)),
            current,
            proposed,
        }
    }

    /// Why the proposed side is better, if it is.
    pub(super) fn ground(&self) -> Option<Ground> {
        if self.gain.low > 0.0 {
            return Some(Ground::Success);
        }
        let is_as_good = self.gain.low >= -MARGIN && self.gain.high >= 0.0;
        (is_as_good && self.is_cheaper()).then_some(Ground::Cost)
    }

    /// What keeps a cheaper side from being proposed.
    pub(super) fn doubt(&self) -> Option<String> {
        let (name, points) = (&self.proposed.name, (-100.0 * self.gain.low).ceil());
        self.is_cheaper().then(|| match self.gain.high < 0.0 {
            true => format!("{name} costs less, but succeeds less often"),
            false => format!(
                "{name} costs less, but its success rate could still be {points} points lower"
            ),
        })
    }

    /// What any comparison leaves open.
    pub(super) fn limits(&self) -> Vec<String> {
        let sides = [&self.current, &self.proposed];
        let succeeded: u64 = sides.iter().map(|side| side.succeeded).sum();
        let unverified = succeeded - sides.iter().map(|side| side.verified).sum::<u64>();
        let on_trust = (unverified > 0).then(|| {
            format!(
                "{unverified} of the {succeeded} successes rest on the agent's word, with no file, \
                 check or verdict behind them."
            )
        });
        let unpriced =
            sides.into_iter().filter(|side| side.cost_per_success.is_none()).map(|side| {
                let lack =
                    if side.succeeded == 0 { "had no success" } else { "has no known price" };
                format!("Costs are not compared, since {} {lack}.", side.name)
            });
        let lasting = "Only the last 30 days count, at the prices of the time. The intervals hold \
                       for one look: asking again and again gives chance more tries.";
        on_trust.into_iter().chain(unpriced).chain([lasting.to_owned()]).collect()
    }

    fn is_cheaper(&self) -> bool {
        let costs = self.saving.zip(self.current.cost_per_success);
        costs.is_some_and(|(saving, now)| {
            saving.low > 0.0 && saving.value >= LEAST_SAVING * now.value
        })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use muleteer_core::{Tokens, Usage};

    use super::*;

    /// How a side behaves.
    #[derive(Clone, Copy)]
    struct World {
        runs: i64,
        steps: usize,
        success: f64,
        /// The share of runs whose steps all go the same way, as in an outage.
        together: f64,
        price: f64,
    }

    const USUAL: World = World { runs: 40, steps: 5, success: 0.8, together: 0.3, price: 1.0 };

    fn draw(world: World, rng: &mut Rng) -> Sample {
        let mut trials = Trials::default();
        for run in 0..world.runs {
            let fate = (rng.f64() < world.together).then(|| rng.f64() < world.success);
            let size = -(1.0 - rng.f64()).ln();
            for _ in 0..rng.usize(1..=world.steps) {
                let good = fate.unwrap_or_else(|| rng.f64() < world.success);
                let tokens = Tokens { output: 1, ..Tokens::default() };
                let cost = Some(world.price * size * (0.5 + rng.f64()));
                trials.add(run, good, false, Usage { tokens, cost });
            }
        }
        Sample::of("side", &trials, Confidence::across(1)).unwrap()
    }

    /// In how many of 500 worlds the second side is proposed.
    fn proposals(current: World, proposed: World) -> usize {
        let mut rng = Rng::with_seed(9);
        let mut look =
            || Evidence::new(Unit::Step, draw(current, &mut rng), draw(proposed, &mut rng));
        (0..500).filter_map(|_| look().ground()).count()
    }

    #[test]
    fn chance_alone_is_seldom_proposed() {
        for world in [
            USUAL,
            World { runs: 5, steps: 40, success: 0.5, ..USUAL },
            World { runs: 8, steps: 40, together: 1.0, ..USUAL },
            World { runs: 100, steps: 1, success: 1.0, ..USUAL },
        ] {
            let mistakes =
                proposals(world, world) + proposals(USUAL, World { success: 0.8, ..world });
            assert!(mistakes <= 20, "{mistakes} in 1,000");
        }
    }

    #[test]
    fn a_real_difference_is_found() {
        assert!(proposals(World { success: 0.3, ..USUAL }, USUAL) > 450);
        let sound = World { runs: 80, success: 1.0, ..USUAL };
        assert!(proposals(sound, World { price: 0.2, ..sound }) > 450);
    }

    #[test]
    fn being_cheap_does_not_make_up_for_failing() {
        assert_eq!(proposals(USUAL, World { price: 0.01, success: 0.5, ..USUAL }), 0);
    }
}
