//! Refusing a check that the gate would deny, since no work that is paid for could make it pass.

use std::sync::Arc;

use muleteer_core::{Fault, FaultKind, Place, Policy};
use muleteer_gate::{DISCARD_WORK, Denial, Gate};
use muleteer_workspace::{cannot, relocate};
use serde_json::json;

use super::judge;
use crate::run::assembly::Assembly;

impl Assembly {
    /// Admits `checks` that will run in the project itself.
    pub(crate) fn admit_checks(&self, checks: &[String]) -> Result<(), Fault> {
        checks.iter().try_for_each(|check| {
            let denial = self.denial(check, self.policy.clone(), &self.app.place)?;
            denial.map_or(Ok(()), |denial| Err(self.unpassable(check, denial)))
        })
    }

    /// Admits `checks` that will run in a copy of the project, which is yet to be made.
    ///
    /// It will have only some of the project's files, so a denial must hold with all and with none.
    pub(crate) fn admit_checks_for_a_copy(&self, checks: &[String]) -> Result<(), Fault> {
        let (project, temp) = (&self.app.place, &self.app.folders.temp);
        let mut policy = Policy::clone(&self.policy);
        policy.disabled_rules.push(DISCARD_WORK.to_owned());
        let policy = Arc::new(policy);
        for check in checks {
            let Some(denial) = self.denial(check, policy.clone(), project)? else { continue };
            let empty = tempfile::tempdir_in(temp).map_err(cannot("write in", temp))?;
            if self.denial(check, policy.clone(), &relocate(project, empty.path())?)?.is_some() {
                return Err(self.unpassable(check, denial));
            }
        }
        Ok(())
    }

    fn denial(
        &self,
        check: &str,
        policy: Arc<Policy>,
        place: &Place,
    ) -> Result<Option<Denial>, Fault> {
        let gate = Gate::under(policy, self.machine(place).scope(place))?;
        Ok(judge(&gate, &self.supplies(place).into(), "bash", json!({"command": check})).err())
    }

    fn unpassable(&self, check: &str, Denial { reason, grant, .. }: Denial) -> Fault {
        let policy = &self.policy.name;
        let message = format!("policy `{policy}` denies the check `{check}`: {reason}");
        let hint = match grant {
            Some(grant) => format!("change the check, or give the run `--allow {grant}`"),
            None => "it could never pass, so change the check or the policy".to_owned(),
        };
        Fault::new(FaultKind::Usage, self.secrets().redact(message)).hint(hint)
    }
}
