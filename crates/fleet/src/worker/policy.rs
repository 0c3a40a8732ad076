//! Holds a step's policy within what its worker allows.

use muleteer_core::Policy;

/// What both allow, under the name that the run gave it. So too for each policy that a step may name.
pub(super) fn lowered(policy: &Policy, max_policy: &Policy) -> Policy {
    let named = policy.named.iter().map(|(name, named)| (name.clone(), lowered(named, max_policy)));
    Policy { name: policy.name.clone(), named: named.collect(), ..policy.narrowed(max_policy) }
}

/// What to tell the user, if the run asked for something that `lowered` does not give.
pub(super) fn notice(asked: &Policy, lowered: &Policy, max_policy: &str) -> Option<String> {
    let flags = [
        (lowered.read_only && !asked.read_only, "changing files"),
        (lowered.sandboxed && !asked.sandboxed, "commands outside the sandbox"),
        (asked.network && !lowered.network, "the network"),
        (lowered.commands != asked.commands, "commands that it does not list"),
        (lowered.read != asked.read, "reading outside its scope"),
    ];
    let grants = asked.grants.iter().filter(|grant| !lowered.grants.contains(grant));
    let refused: Vec<String> = (flags.into_iter().filter(|(is_refused, _)| *is_refused))
        .map(|(_, what)| what.to_owned())
        .chain(grants.map(|grant| format!("`{grant}`")))
        .collect();
    (!refused.is_empty())
        .then(|| format!("a worker's policy `{max_policy}` does not allow {}", refused.join(", ")))
}
