//! Tries each rule on the examples in its `meta`.

use boreal::Scanner;
use strum::IntoEnumIterator as _;

use super::{Subject, matches, values};
use crate::{Denial, Gate, shell};

/// One of a rule's examples, and whether the rule got it right.
#[derive(Clone, Debug)]
pub struct Example {
    pub rule: String,
    /// A command or a text. It is only ever scanned.
    pub text: String,
    pub must_catch: bool,
    pub caught: bool,
}

impl Gate {
    /// Tries every rule, built in or the user's, on its own examples.
    pub fn examples(&self) -> Result<Vec<Example>, Denial> {
        let mut examples = Vec::new();
        for subject in Subject::iter() {
            examples.extend(self.examples_in(subject.built_in()?, subject, false)?);
            for scanner in &self.rules.users {
                examples.extend(self.examples_in(scanner, subject, true)?);
            }
        }
        Ok(examples)
    }

    /// A rule of the user's is tried once, as the first subject that it scans.
    fn examples_in(
        &self,
        scanner: &Scanner,
        subject: Subject,
        is_users: bool,
    ) -> Result<Vec<Example>, Denial> {
        let mut examples = Vec::new();
        for rule in scanner.rules() {
            let first = Subject::iter().find(|it| it.concerns(scanner, rule.metadatas));
            if is_users && first != Some(subject) {
                continue;
            }
            for (key, must_catch) in [("catches", true), ("spares", false)] {
                for text in values(scanner, rule.metadatas, key) {
                    let mut caught = false;
                    for form in self.forms(&text, subject, is_users) {
                        let found = matches(scanner, None, &form)?;
                        caught |= found.iter().any(|denial| denial.rule == rule.name);
                    }
                    examples.push(Example { rule: rule.name.to_owned(), text, must_catch, caught });
                }
            }
        }
        Ok(examples)
    }

    /// `text` as a rule gets to see it. Only the user's rules see a command as it was written.
    fn forms(&self, text: &str, subject: Subject, is_users: bool) -> Vec<String> {
        if subject != Subject::Command {
            return vec![text.to_owned()];
        }
        let parsed = shell::trace(text, &self.paths).map(|trace| self.canonical(&trace));
        is_users.then(|| text.to_owned()).into_iter().chain(parsed).collect()
    }
}
