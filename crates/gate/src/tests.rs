use muleteer_core::Grant;
use tempfile::TempDir;

use super::*;
use crate::corpus::Stage;

struct Bed {
    gate: Gate,
    _folder: TempDir,
}

impl Bed {
    fn new(adjust: impl FnOnce(&mut Policy, &mut Scope)) -> Self {
        let folder = TempDir::new().unwrap();
        let (mut policy, mut scope) =
            (Policy::default(), Stage::new(folder.path()).unwrap().scope());
        adjust(&mut policy, &mut scope);
        Self { gate: Gate::under(Arc::new(policy), scope).unwrap(), _folder: folder }
    }

    #[track_caller]
    fn expect(&self, cases: &[(&str, &str)]) {
        for (command, expected) in cases {
            let verdict = self.gate.decide(&Action::Run(command));
            let rule = verdict.as_ref().map_or_else(|denial| denial.rule.as_str(), |_| "allow");
            assert_eq!(rule, *expected, "{command:.80}: {verdict:?}");
        }
    }
}

#[test]
fn the_innermost_folder_decides() {
    let bed = Bed::new(|_, scope| {
        scope.temp = vec![scope.root.with_file_name("")];
        scope.protected.push(scope.root.clone());
        scope.root.push("build");
    });
    bed.expect(&[
        ("touch a ../../tmp/a", "allow"),
        ("touch missing/../../a", "protected"),
        ("touch ../../home/a", "outside"),
    ]);
}

#[test]
fn a_grant_lifts_only_what_it_names() {
    let bed = Bed::new(|policy, scope| {
        let beside = |name: &str| scope.root.with_file_name(name);
        policy.grants = vec![
            Grant::Read(beside("home")),
            Grant::Read(beside("home/.netrc")),
            Grant::Write(beside("outside")),
            Grant::Write(beside("state")),
            Grant::Dotenv,
            Grant::Github,
        ];
    });
    bed.expect(&[
        ("cat ~/.netrc .env > shared/a; git push", "allow"),
        ("cat ~/.aws/credentials", "credentials"),
        ("touch ../state/a", "protected"),
        ("git push -f", "force_push"),
    ]);
}

#[test]
fn claude_code_s_patterns_narrow_it() {
    let owned = |rules: &[&str]| rules.iter().map(|&rule| rule.to_owned()).collect::<Vec<_>>();
    let mut bed = Bed::new(|policy, _| {
        policy.deny = owned(&["Bash(npm run deploy:*)", "Read(./build/**)", "Edit(*.lock)"]);
    });
    bed.expect(&[
        ("npm run deployer; cat a.lock", "allow"),
        ("true && env npm run deploy now", "permissions"),
        ("cat build/out", "permissions"),
        ("touch src/a.lock", "permissions"),
    ]);
    let agent = AgentType { tools: Some(owned(&["Bash(git diff:*)"])), ..AgentType::default() };
    bed.gate = bed.gate.for_agent(&agent);
    bed.expect(&[("cd src && git diff HEAD", "allow"), ("git diff; git log", "permissions")]);
}

#[test]
fn deep_input_is_denied_and_a_long_document_is_not() {
    let bed = Bed::new(|_, _| {});
    for piece in ["(", "{ ", "$(", "${a:-", "$((", "if ", "! ", "a=$a$a.;"] {
        bed.expect(&[(&piece.repeat(5_000), "unparsable")]);
    }
    bed.expect(&[
        ("echo 99999999999>a", "unparsable"),
        ("echo 99999999999 >a", "allow"),
        ("f() { f | f & }; f", "unparsable"),
        (&format!("cat <<'E'\n{}E", "$( { ('\n".repeat(20_000)), "allow"),
    ]);
}
