//! Limits a step's policy to what its worker allows.

use muleteer_core::Policy;

/// What both policies allow, under the name of `policy`. The policies that a step may name are
/// lowered too.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_gets_only_what_both_its_run_and_its_worker_allow() {
        let reader = Policy { name: "reader".into(), read_only: true, ..Policy::default() };
        let writer =
            Policy { named: [("other".into(), Policy::default())].into(), ..Policy::default() };

        let limited = lowered(&writer, &reader);
        assert!(limited.read_only && limited.named["other"].read_only);
        assert_eq!(limited.name, writer.name);
        let expected = "a worker's policy `reader` does not allow changing files";
        assert_eq!(notice(&writer, &limited, "reader").unwrap(), expected);

        let unchanged = lowered(&reader, &writer);
        assert!(unchanged.read_only);
        assert_eq!(notice(&reader, &unchanged, "writer"), None);
    }
}
