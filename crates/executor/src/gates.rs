//! Gives each attempt its gate.

use std::sync::Arc;

use muleteer_contract::Attempt;
use muleteer_core::{Fault, Place, Policy};
use muleteer_gate::Gate;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Machine;

const MAX_GATES: usize = 16;

/// The latest gates, newest first. Attempts share them, because making one resolves many paths.
#[derive(Default)]
pub(crate) struct Gates(Mutex<Vec<(GateKey, Arc<OnceCell<Gate>>)>>);

#[derive(PartialEq)]
struct GateKey {
    policy: Arc<Policy>,
    narrowed_to: Option<String>,
    place: Place,
}

impl Gates {
    /// The gate of an `attempt` that works in `place`.
    ///
    /// # Errors
    /// The policy is not valid, or requires a sandbox that this machine lacks.
    pub(crate) async fn get(
        &self,
        machine: &Machine,
        attempt: &Attempt,
        place: &Place,
    ) -> Result<Gate, Fault> {
        let Attempt { policy, spec, place: project, .. } = attempt;
        let make = || async {
            let policy = match &spec.policy {
                Some(name) => Arc::new(policy.narrowed(policy.find(name)?)),
                None => policy.clone(),
            };
            let (mut scope, sandbox) = (machine.scope(place), machine.sandbox.clone());
            scope.protected.extend((place.root != project.root).then(|| project.root.clone()));
            muleteer_os::blocking(move || {
                let gate = Gate::under(policy, scope)?;
                sandbox.satisfies(gate.policy()).map(|()| gate)
            })
            .await
        };
        let key = GateKey {
            policy: policy.clone(),
            narrowed_to: spec.policy.clone(),
            place: place.clone(),
        };
        self.cell(key).get_or_try_init(make).await.cloned()
    }

    fn cell(&self, key: GateKey) -> Arc<OnceCell<Gate>> {
        let mut gates = self.0.lock();
        if let Some((_, cell)) = gates.iter().find(|(known, _)| *known == key) {
            return cell.clone();
        }
        gates.truncate(MAX_GATES - 1);
        gates.insert(0, (key, Arc::default()));
        gates[0].1.clone()
    }
}
