//! What a reviewer delivers, and the verdict that code makes of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoStaticStr;

/// A command that Muleteer ran itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub command: String,
    /// The command exited with 0.
    pub passed: bool,
    /// False for a check of the mission that failed before the task too.
    pub required: bool,
    /// The command exited with 0 only because tests were changed. `passed` is then false.
    pub rigged: bool,
    /// The end of the command's output.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// The work may be merged.
    Pass,
    /// The work needs repair.
    Reject,
    /// Nobody can tell whether the work is right.
    Blocked,
}

/// A reviewer's answer. It is a proposal: code gives the verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub criteria: Vec<Finding>,
    /// Remarks that are about no criterion.
    pub findings: Vec<String>,
    /// What a repair must do.
    pub required_fixes: Vec<String>,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The criterion, as the reviewer copied it from the task.
    pub criterion: String,
    pub status: CriterionStatus,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CriterionStatus {
    Satisfied,
    Failed,
    NotVerified,
}

impl CheckResult {
    /// Whether this is a failure that counts against the work.
    pub fn rejects(&self) -> bool {
        self.required && !self.passed
    }

    pub(crate) fn describe(&self) -> String {
        format!("the check `{}` {}", self.command, self.outcome())
    }

    pub(crate) fn outcome(&self) -> &'static str {
        match self {
            Self { passed: true, .. } => "passes",
            Self { rigged: true, .. } => "passes only with changed tests",
            _ => "fails",
        }
    }
}

impl Verdict {
    /// The name that the JSON uses.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Review {
    pub(crate) fn schema() -> Value {
        let texts = json!({"type": "array", "items": {"type": "string"}});
        json!({
            "type": "object",
            "required": ["verdict", "criteria", "findings", "required_fixes", "summary"],
            "properties": {
                "verdict": {"type": "string", "enum": ["pass", "reject", "blocked"]},
                "criteria": {"type": "array", "items": {
                    "type": "object",
                    "required": ["criterion", "status", "evidence"],
                    "properties": {
                        "criterion": {"type": "string"},
                        "status": {"type": "string", "enum": ["satisfied", "failed", "not_verified"]},
                        "evidence": {"type": "string"},
                    },
                }},
                "findings": texts,
                "required_fixes": texts,
                "summary": {"type": "string"},
            },
        })
    }

    /// The `criteria` that the review omits. Empty unless the review passes everything that it
    /// names.
    pub(crate) fn overlooked(&self, criteria: &[String]) -> Vec<String> {
        let is_sure = self.verdict == Verdict::Pass
            && self.criteria.iter().all(|it| it.status == CriterionStatus::Satisfied);
        criteria.iter().filter(|it| is_sure && self.about(it).next().is_none()).cloned().collect()
    }

    /// Matches reworded entries to the `criteria` by position, if there are as many of each.
    pub(crate) fn in_order_of(mut self, criteria: &[String]) -> Self {
        if self.criteria.len() == criteria.len() {
            for (finding, criterion) in self.criteria.iter_mut().zip(criteria) {
                if !criteria.iter().any(|known| normalized(known) == normalized(&finding.criterion))
                {
                    finding.criterion.clone_from(criterion);
                }
            }
        }
        self
    }

    /// Whether the review shows that `criterion` holds. Silence, doubt or empty evidence does not.
    fn verifies(&self, criterion: &str) -> bool {
        let mut found = self.about(criterion).peekable();
        found.peek().is_some()
            && found
                .all(|it| it.status == CriterionStatus::Satisfied && !it.evidence.trim().is_empty())
    }

    fn about(&self, criterion: &str) -> impl Iterator<Item = &Finding> {
        let wanted = normalized(criterion);
        self.criteria.iter().filter(move |it| normalized(&it.criterion) == wanted)
    }
}

/// The verdict on work, and its reasons. `faults` are what code has found wrong with it.
pub(crate) fn decide(
    criteria: &[String],
    mut faults: Vec<String>,
    review: Result<&Review, &str>,
) -> (Verdict, Vec<String>) {
    let findings = review.iter().flat_map(|review| &review.criteria);
    let failed = findings.filter(|finding| finding.status == CriterionStatus::Failed);
    faults.extend(failed.map(|it| format!("\"{}\" is not met: {}", it.criterion, it.evidence)));
    let review = match review {
        _ if !faults.is_empty() => return (Verdict::Reject, faults),
        Ok(review) => review,
        Err(why) => return (Verdict::Blocked, vec![format!("no review was delivered: {why}")]),
    };
    let unverified = criteria.iter().filter(|criterion| !review.verifies(criterion));
    let unverified: Vec<_> = unverified.map(|it| format!("\"{it}\" was not verified")).collect();
    match review.verdict {
        // A rejection says what to fix, and the repair is reviewed against every criterion.
        Verdict::Reject => {
            (Verdict::Reject, vec![format!("the reviewer says: {}", review.summary)])
        }
        _ if !unverified.is_empty() => (Verdict::Blocked, unverified),
        Verdict::Blocked => {
            (Verdict::Blocked, vec![format!("the reviewer cannot tell: {}", review.summary)])
        }
        Verdict::Pass => (Verdict::Pass, Vec::new()),
    }
}

/// `criterion` without what a model changes when it copies: case, spacing, a list's mark, quotes, a full stop.
fn normalized(criterion: &str) -> String {
    let bare = criterion.trim().trim_end_matches('.');
    let is_mark = |word: &str| {
        word == "-" || word.strip_suffix(['.', ')']).is_some_and(|it| it.parse::<u8>().is_ok())
    };
    let bare =
        bare.split_once(' ').filter(|(word, _)| is_mark(word)).map_or(bare, |(_, rest)| rest);
    bare.chars()
        .filter(|c| !c.is_whitespace() && !"`\"'".contains(*c))
        .collect::<String>()
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::CriterionStatus::{Failed, NotVerified, Satisfied};
    use super::Verdict::{Blocked, Pass, Reject};
    use super::*;

    #[test]
    fn a_reviewer_can_only_make_the_verdict_worse() {
        let good = ("`x < 1` holds", Satisfied, "seen");
        let cases: [(_, &[_], _, _); 11] = [
            (Pass, &[good], false, Pass),
            (Pass, &[("- X < 1  holds.", Satisfied, "seen")], false, Pass),
            (Pass, &[("1. x < 1 holds", Satisfied, "seen")], false, Pass),
            (Pass, &[good], true, Reject),
            (Pass, &[good, ("its own idea", Failed, "seen")], false, Reject),
            (Pass, &[], false, Blocked),
            (Pass, &[("`x > 1` holds", Satisfied, "seen")], false, Blocked),
            (Pass, &[(good.0, Satisfied, " ")], false, Blocked),
            (Pass, &[good, (good.0, NotVerified, "unsure")], false, Blocked),
            (Reject, &[good], false, Reject),
            (Blocked, &[good], false, Blocked),
        ];
        for (verdict, found, check_fails, expected) in cases {
            let criteria = found.iter().map(|&(criterion, status, evidence)| Finding {
                criterion: criterion.into(),
                status,
                evidence: evidence.into(),
            });
            let (findings, required_fixes, summary) = Default::default();
            let review =
                Review { verdict, criteria: criteria.collect(), findings, required_fixes, summary };
            let faults = Vec::from_iter(check_fails.then(|| "a check fails".to_owned()));
            assert_eq!(decide(&[good.0.into()], faults, Ok(&review)).0, expected, "{review:?}");
        }
        assert_eq!(decide(&[], Vec::new(), Err("lost")).0, Blocked);
    }
}
