//! What a reviewer delivers, and the verdict that code makes of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A command that Muleteer ran itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    /// As it was given.
    pub command: String,
    /// It exited with 0.
    pub passed: bool,
    /// False for a check of the mission that failed before the task too.
    pub required: bool,
    /// It exited with 0 only because tests were changed, and so has not passed.
    pub rigged: bool,
    /// The end of what it printed.
    pub output: String,
}

/// What work comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It may be merged.
    Pass,
    /// It needs repair.
    Reject,
    /// Nobody can tell.
    Blocked,
}

/// A reviewer's answer. It is a proposal: code gives the verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    /// The reviewer's own.
    pub verdict: Verdict,
    /// What it found of each criterion.
    pub criteria: Vec<Finding>,
    /// What else it found.
    pub findings: Vec<String>,
    /// What a repair must do.
    pub required_fixes: Vec<String>,
    /// In its words.
    pub summary: String,
}

/// What a reviewer found of one criterion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// As the task words it.
    pub criterion: String,
    /// Whether it holds.
    pub status: CriterionStatus,
    /// What shows that.
    pub evidence: String,
}

/// Whether a criterion holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are the whole story")]
pub enum CriterionStatus {
    Satisfied,
    Failed,
    NotVerified,
}

impl CheckResult {
    /// Its failure counts against the work.
    pub fn rejects(&self) -> bool {
        self.required && !self.passed
    }

    pub(crate) fn complaint(&self) -> String {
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
        match self {
            Self::Pass => "pass",
            Self::Reject => "reject",
            Self::Blocked => "blocked",
        }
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

    /// The `criteria` that it does not name, if it has no doubt about anything that it does.
    pub(crate) fn overlooked(&self, criteria: &[String]) -> Vec<String> {
        let is_sure = self.verdict == Verdict::Pass
            && self.criteria.iter().all(|it| it.status == CriterionStatus::Satisfied);
        criteria.iter().filter(|it| is_sure && self.about(it).next().is_none()).cloned().collect()
    }

    /// Reads reworded entries by their place, if there is one for each of the `criteria`.
    pub(crate) fn in_order_of(mut self, criteria: &[String]) -> Self {
        if self.criteria.len() == criteria.len() {
            for (finding, criterion) in self.criteria.iter_mut().zip(criteria) {
                if !criteria.iter().any(|known| gist(known) == gist(&finding.criterion)) {
                    finding.criterion.clone_from(criterion);
                }
            }
        }
        self
    }

    /// Whether it shows that `criterion` holds. Silence, doubt and a bare assertion do not.
    fn verifies(&self, criterion: &str) -> bool {
        let mut found = self.about(criterion).peekable();
        found.peek().is_some()
            && found
                .all(|it| it.status == CriterionStatus::Satisfied && !it.evidence.trim().is_empty())
    }

    fn about(&self, criterion: &str) -> impl Iterator<Item = &Finding> {
        let wanted = gist(criterion);
        self.criteria.iter().filter(move |it| gist(&it.criterion) == wanted)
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
        // It says what to mend, and the repair is reviewed against every criterion.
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
fn gist(criterion: &str) -> String {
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
