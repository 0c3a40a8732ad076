//! What a field's name says about the value that lets a script carry on.

use serde_json::Value;

/// Words in the name of a field that reports a problem with the work itself. Findings are not among them.
const PROBLEMS: &str = "abort aborted blocked blocker blockers blocking broken conflict conflicts duplicate err error \
                       errors escalate exit failed failing failure failures false fatal halt invalid missing needs \
                       refuted regression regressions rejected skip skipped";

/// Words that turn such a name round.
const NEGATIONS: &str = "no non not without";

/// Words in a verdict that lets work go on.
const SUCCESS: &str = "accept accepted approve approved clean complete completed confirmed done go green ok pass \
                       passed proceed ready real succeeded success valid verified yes";

const SCORES: &str = "confidence coverage quality rating score";

/// A property's name, in any of the usual cases.
#[derive(Clone, Copy)]
pub(super) struct Name<'a>(pub(super) &'a str);

impl Name<'_> {
    /// Whether the field's best value is false, zero, empty or null.
    pub(super) fn reports_problem(self) -> bool {
        self.mentions(PROBLEMS) && !self.mentions(NEGATIONS)
    }

    /// Whether a high value is best for the field.
    pub(super) fn is_score(self) -> bool {
        self.mentions(SCORES)
    }

    fn mentions(self, vocabulary: &str) -> bool {
        let mut spaced = String::new();
        let mut in_lower_case = false;
        for character in self.0.chars().take(100) {
            if in_lower_case && character.is_uppercase() {
                spaced.push(' ');
            }
            in_lower_case = character.is_lowercase();
            spaced.push(character.to_ascii_lowercase());
        }
        spaced
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| vocabulary.split(' ').any(|known| known == word))
    }
}

/// Orders the options of an `enum`, the most hopeful first.
pub(super) fn rank(option: &Value) -> u8 {
    match option.as_str().map(Name) {
        Some(name) if name.reports_problem() || name.mentions(NEGATIONS) => 2,
        Some(name) if name.mentions(SUCCESS) => 0,
        None if option.is_null() => 3,
        _ => 1,
    }
}
