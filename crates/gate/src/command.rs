//! Judges a shell command by all that it would run and touch.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use muleteer_core::{Commands, Grant};
use muleteer_os::resolve;

use crate::permissions::command_matches;
use crate::rules::Subject;
use crate::shell::{self, Call, Touch, Trace, UNKNOWN};
use crate::{Denial, Effect, Gate, names, programs, repositories};

/// What an agent may ask of Muleteer: nothing that starts a step or changes its state.
const INQUIRIES: [&str; 8] = ["--help", "--version", "-V", "-h", "gate", "help", "logs", "status"];

impl Gate {
    pub(crate) fn run(&self, command: &str) -> Result<Effect, Denial> {
        let trace = shell::trace(command, &self.paths)?;
        let touches = self.touches(&trace);
        let writes = touches.iter().any(|(touch, _)| matches!(touch, Touch::Write | Touch::Remove));

        let found = self.rules.scan(Subject::Command, &self.canonical(&trace), Some(command));
        if found.as_ref().is_err_and(|denial| denial.critical) {
            return found.map(|()| Effect::Mutates);
        }
        for (touch, path) in &touches {
            self.touch(*touch, path)
                .map_err(|denial| aggravate(repositories::advise(denial, path), *touch, &trace))?;
        }
        found?;
        trace.calls.iter().try_for_each(|call| self.call(call))?;
        if writes {
            self.rules.scan(Subject::Content, command, None)?;
        }

        let redirecting = trace.assigned.iter().find(|name| programs::redirects_programs(name));
        if let Some(name) =
            redirecting.filter(|_| self.read_only || !self.policy.commands.is_empty())
        {
            let reason = format!("setting {name} can change what an allowed command runs");
            return Err(Denial::new("command_list", reason, "run the command without it"));
        }
        match trace.calls.iter().find(|call| !programs::only_reads(call)) {
            Some(call) if self.read_only => Err(Denial::read_only(format!(
                "this step is read-only, and `{}` is not known to only read",
                call.brief()
            ))),
            None if !writes && redirecting.is_none() => Ok(Effect::Reads),
            _ => Ok(Effect::Mutates),
        }
    }

    /// The text that command rules scan: a line for each call, redirection and setting of git.
    pub(crate) fn canonical(&self, trace: &Trace) -> String {
        let calls = trace.calls.iter().map(|call| call.canonical(self.scope().home.as_deref()));
        let files = trace.redirections.iter().map(|(touch, path)| {
            format!("\n{} {} ", if *touch == Touch::Read { '<' } else { '>' }, path.display())
        });
        let settings = trace.git_settings.iter().map(|name| format!("\ngit -c {name} "));
        calls.chain(files).chain(settings).chain(["\n".to_owned()]).collect()
    }

    fn call(&self, call: &Call) -> Result<(), Denial> {
        let first = call.essence().first().map(String::as_str);
        let inquires = first.is_none_or(|word| INQUIRIES.contains(&word));
        if call.name() == "muleteer" && !inquires {
            let reason = "Muleteer's commands are the user's, and a run that an agent starts would escape this run's limits";
            return Err(Denial::new("nested_run", reason, "do the work in this step"));
        }
        let publishes =
            (call.name() == "git" && first == Some("push")) || (call.name() == "gh" && !inquires);
        if publishes && !self.policy.grants.contains(&Grant::Github) {
            let reason = format!("`{}` acts with the user's sign-in", call.brief());
            return Err(Denial::new(
                "github",
                reason,
                "commit your work, and say in your answer what is left to do",
            )
            .unless(Grant::Github));
        }
        if !self.policy.network && programs::uses_network(call) {
            let reason =
                format!("`{}` needs the network, which this step does not have", call.name());
            return Err(Denial::new("network", reason, "work with what is on disk"));
        }
        self.permissions.iter().try_for_each(|permissions| permissions.run(call))?;

        for list in self.policy.commands.iter().filter(|_| call.needs_listing()) {
            let advice = match list {
                Commands::Usual if programs::is_usual(call) => continue,
                Commands::Usual => "keep to reading, building, testing and committing".to_owned(),
                Commands::Listed(starts) => {
                    let line = call.line();
                    let fits = |start: &String| {
                        command_matches(start, &line)
                            || command_matches(&format!("{start} *"), &line)
                    };
                    if starts.iter().any(fits) {
                        continue;
                    }
                    format!("keep to: {}", starts.join(", "))
                }
            };
            let reason = format!(
                "`{}` is not among the commands of policy `{}`",
                call.brief(),
                self.policy.name
            );
            return Err(Denial::new("command_list", reason, advice));
        }
        Ok(())
    }

    fn touch(&self, touch: Touch, path: &Path) -> Result<(), Denial> {
        match touch {
            Touch::Write => self.write(path),
            Touch::Remove => {
                // Removing a link leaves alone what it leads to, unless a slash follows it.
                let is_link = path.is_symlink()
                    && !self.paths.controls().iter().any(|control| control.starts_with(path));
                if is_link {
                    return self.write(&path.with_file_name(UNKNOWN.to_string()));
                }
                self.write(path)?;
                let real = resolve(path).map_err(Denial::failed)?;
                self.paths.dispensable(&real)?;
                self.paths.holds_no_repository(&real)
            }
            Touch::Read | Touch::ReadTree => {
                let real = match self.paths.unhidden(path) {
                    // It is a message or a program's text, or else the command cannot open it either.
                    Err(denial) if denial.rule == "unresolved" => return Ok(()),
                    verdict => verdict?,
                };
                let home =
                    self.scope().home.as_ref().filter(|_| !real.starts_with(&self.scope().root));
                if touch == Touch::ReadTree && home.is_some_and(|home| home.starts_with(&real)) {
                    let reason = format!("{} holds the user's credentials", real.display());
                    return Err(Denial::new("credentials", reason, "name a narrower folder"));
                }
                if self.paths.readable.is_some() && real.exists() {
                    self.paths.read_scope(&real)?;
                }
                self.permissions.iter().try_for_each(|permissions| permissions.mention(&real))
            }
        }
    }

    /// Each file that `trace` touches, once, and through the links that it makes on the way.
    fn touches(&self, trace: &Trace) -> Vec<(Touch, PathBuf)> {
        let links: Vec<(PathBuf, PathBuf)> =
            (trace.calls.iter().filter(|call| call.name() == "ln"))
                .filter_map(|call| {
                    let [.., target, name] = call.arguments() else { return None };
                    let link = call.cwd.join(name);
                    (!link.is_dir()).then(|| (link.with_file_name("").join(target), link))
                })
                .take(16)
                .collect();
        let (mut seen, mut touches) = (HashSet::new(), Vec::new());
        let touched = |call| match self.prefers_in(call, trace) {
            Some(tree) => vec![(Touch::Write, tree)],
            None => programs::touches(call),
        };
        for (touch, path) in trace.calls.iter().flat_map(touched).chain(trace.redirections.clone())
        {
            let behind = (links.iter().filter(|_| touch != Touch::Remove))
                .filter_map(|(target, link)| Some(target.join(path.strip_prefix(link).ok()?)));
            for path in behind.chain([path.clone()]) {
                if !names::is_stream(&path) && seen.insert((touch, path.clone())) {
                    touches.push((touch, path));
                }
            }
        }
        touches
    }
}

/// Makes `denial` fit to show, and critical if secrets were on their way to the network.
fn aggravate(mut denial: Denial, touch: Touch, trace: &Trace) -> Denial {
    let is_secret = matches!(denial.rule.as_str(), "credentials" | "dotenv" | "process_state");
    // A build that loads `.env` and then calls its own server is no theft.
    let sends = |call: &Call| {
        programs::uses_network(call)
            && (!call.fed_by.is_empty()
                || programs::touches(call).iter().any(|(_, path)| {
                    path.to_str().is_some_and(|path| denial.reason.starts_with(&format!("{path} ")))
                }))
    };
    if is_secret && matches!(touch, Touch::Read | Touch::ReadTree) && trace.calls.iter().any(sends)
    {
        denial.reason += ", and the command would send it over the network";
        denial.critical = true;
    }
    denial.grant = denial.grant.filter(|grant| !grant.to_string().contains(UNKNOWN));
    denial.reason = denial.reason.replace(UNKNOWN, "$");
    denial
}
