//! `route classify`.

use muleteer_app::App;
use muleteer_app::triage::{Classification, Verdict};
use muleteer_core::Fault;

use super::report;
use crate::commands::run;
use crate::exit::Exit;
use crate::process;
use crate::show::Output;
use crate::show::paint::{Paint, inline};

pub(super) fn run(prompt: String, local: bool, app: &App, output: Output) -> Result<Exit, Fault> {
    let prompt = run::prompt(Some(prompt))?;
    let found = if local {
        app.classify_locally(&prompt)?
    } else {
        process::runtime()?.block_on(app.classify(&prompt))?
    };
    found.notices.iter().for_each(|notice| output.note(notice));
    Ok(report(output, &found, |paint| text(&found, paint)))
}

fn text(Classification { verdict, signature, .. }: &Classification, paint: Paint) -> String {
    let Verdict { decision, reason, rules, .. } = verdict;
    let mut text = format!("{}: {}\n", paint.bold(&decision.to_string()), inline(reason));
    text += &format!("{} {signature}\n", paint.dim("signals:"));
    if !rules.is_empty() {
        let rules: Vec<_> = rules.iter().map(u32::to_string).collect();
        text += &format!("{} {}\n", paint.dim("rules:"), rules.join(", "));
    }
    text
}
