//! Gives each attempt its gate.

use std::sync::{Arc, Mutex, PoisonError};

use muleteer_contract::Attempt;
use muleteer_core::{Fault, Place, Policy};
use muleteer_gate::Gate;

use crate::Machine;

/// How many gates are kept for sharing. Making one resolves many paths.
const SHARED: usize = 16;

#[derive(Default)]
pub(crate) struct Gates(Mutex<Vec<Shared>>);

struct Shared {
    policy: Arc<Policy>,
    narrowed_to: Option<String>,
    place: Place,
    gate: Gate,
}

impl Gates {
    /// The gate of an `attempt` that works in `place`.
    pub(crate) fn get(
        &self,
        machine: &Machine,
        attempt: &Attempt,
        place: &Place,
    ) -> Result<Gate, Fault> {
        let narrowed_to = &attempt.spec.policy;
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |known: &&Shared| {
            known.policy == attempt.policy
                && known.narrowed_to == *narrowed_to
                && known.place == *place
        };
        if let Some(known) = shared.iter().find(fits) {
            return Ok(known.gate.clone());
        }
        let policy = match narrowed_to {
            Some(name) => Arc::new(attempt.policy.narrowed(attempt.policy.find(name)?)),
            None => attempt.policy.clone(),
        };
        let mut scope = machine.scope(place);
        scope
            .protected
            .extend((place.root != attempt.place.root).then(|| attempt.place.root.clone()));
        let gate = Gate::under(policy, scope)?;
        shared.truncate(SHARED - 1);
        let (policy, narrowed_to) = (attempt.policy.clone(), narrowed_to.clone());
        shared.insert(0, Shared { policy, narrowed_to, place: place.clone(), gate: gate.clone() });
        Ok(gate)
    }
}
