//! The builtins that change the shell's state, and the programs whose output can be predicted.

use super::walk::Input;
use super::{Call, FIELD_SEPARATOR, Shell, UNKNOWN, words};
use crate::programs::{find, git};

/// Programs whose output sets up a toolchain, and is meant for `eval`.
const INITIALISERS: [&str; 10] =
    ["brew", "conda", "direnv", "fnm", "micromamba", "mise", "nodenv", "opam", "pyenv", "rbenv"];

impl Shell<'_> {
    /// Applies `call` if it is a builtin, and gives its output if that is known.
    pub(super) fn builtin(&mut self, call: &Call, input: &Input) -> Option<String> {
        let operands: Vec<&str> = call
            .arguments()
            .iter()
            .map(String::as_str)
            .skip_while(|word| word.len() > 1 && word.starts_with('-'))
            .collect();
        let scope = &self.paths.scope;
        Some(match (call.name(), &operands[..]) {
            ("cd" | "pushd" | "popd", _) => {
                let folder = match operands.last() {
                    _ if call.name() == "popd" => self.variable("OLDPWD"),
                    Some(&"-") => self.variable("OLDPWD"),
                    Some(&folder) => Some(folder.to_owned()),
                    None => self.variable("HOME"),
                };
                let before = self.state.cwd.to_string_lossy().into_owned();
                self.state.cwd.push(folder.unwrap_or_else(|| UNKNOWN.into()));
                self.state.variables.insert("OLDPWD".to_owned(), before);
                String::new()
            }
            ("read" | "mapfile" | "readarray", names) => {
                let line = input
                    .text
                    .as_deref()
                    .and_then(|text| text.lines().next())
                    .filter(|_| names.len() == 1);
                for name in names {
                    self.assign(name, line.map_or_else(|| UNKNOWN.into(), str::to_owned));
                }
                String::new()
            }
            ("export" | "declare", settings) => {
                for (name, value) in settings.iter().filter_map(|word| word.split_once('=')) {
                    self.assign(name, value.to_owned());
                }
                return None;
            }
            ("printf", [name, ..]) if call.words[1] == "-v" => {
                self.assign(name, UNKNOWN.into());
                String::new()
            }
            ("shift", _) => {
                let all = self.variable("@").unwrap_or_default();
                self.set_arguments(
                    &all.split(FIELD_SEPARATOR).skip(1).map(str::to_owned).collect::<Vec<_>>(),
                );
                String::new()
            }
            ("echo", _) if call.arguments().first().is_some_and(|flag| flag == "-e") => {
                words::unescape(&operands.join(" ")) + "\n"
            }
            ("echo", _) => operands.join(" ") + "\n",
            ("printf", [format]) if !format.contains('%') => words::unescape(format),
            ("printf", ["%s" | "%s\\n", lines @ ..]) => lines.join("\n") + "\n",
            ("cat", []) => input.text.clone()?,
            ("ls", names) => {
                let files = names.iter().filter(|name| call.cwd.join(name).is_file());
                files.map(|name| format!("{name}\n")).chain([UNKNOWN.into()]).collect()
            }
            ("pwd", _) => call.cwd.to_str()?.to_owned(),
            ("which" | "command", [program]) => (*program).to_owned(),
            ("mktemp", _) => format!("{}/{UNKNOWN}", scope.temp.first()?.to_str()?),
            ("find", _) => find::found(call.arguments()).join("\n"),
            ("git", ["rev-parse", "--show-toplevel"]) => scope.root.to_str()?.to_owned(),
            ("git", ["rev-parse", "--git-dir" | "--git-common-dir"]) => {
                format!("{}/.git", scope.root.to_str()?)
            }
            (
                "git",
                ["branch", "--show-current"] | ["describe" | "merge-base" | "rev-list", ..],
            )
            | ("git", ["rev-parse" | "symbolic-ref", .., "HEAD"]) => git::SOME_COMMIT.to_owned(),
            (name, _)
                if INITIALISERS.contains(&name)
                    && operands.iter().any(|word| {
                        ["activate", "env", "export", "hook", "init", "shellenv"].contains(word)
                    }) =>
            {
                ":".to_owned()
            }
            _ => return None,
        })
    }
}
