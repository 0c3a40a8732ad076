//! Tells a project's tests from its other files, by their names.

use std::path::Path;

const FOLDERS: [&str; 5] = ["test", "tests", "__tests__", "spec", "testdata"];
const NOT_CODE: [&str; 3] = ["log", "md", "txt"];

/// Whether `file` is a test, or a script that one of the `checks` runs as such.
pub fn is_test(file: &Path, checks: &[String]) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&*name, ""));
    let words: Vec<&str> = stem.split(['.', '_', '-']).collect();
    let is_named_so = match words[..] {
        ["test" | "tests" | "conftest", ..] | [.., "test" | "tests"] | [_, .., "spec"] => true,
        ["check" | "verify", ..] => checks.iter().any(|check| check.contains(&*name)),
        _ => false,
    };
    let mut folders = file.parent().into_iter().flatten();
    folders.any(|folder| FOLDERS.iter().any(|known| folder == *known))
        || (is_named_so && !NOT_CODE.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_usual_names() {
        let checks = ["sh check.sh && python3 calc.py".to_owned()];
        let tests = "test.sh run-tests a/test_b.py a_test.go a.spec.ts a/tests/b.txt check.sh";
        let others =
            "calc.py src/check.rs src/spec.rs contest.c TESTING.md test.txt test.log latest/a";
        for (files, expected) in [(tests, true), (others, false)] {
            for file in files.split(' ') {
                assert_eq!(is_test(Path::new(file), &checks), expected, "{file}");
            }
        }
    }
}
