//! `route classify`.

use muleteer_app::admin::triage::{Assessment, Classification};
use muleteer_app::{App, admin};
use muleteer_core::Fault;

use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::{Paint, inline};
use crate::{input, process};

pub(super) fn run(prompt: String, local: bool, app: &App, output: Output) -> Result<Exit, Fault> {
    let prompt = input::prompt(prompt, output)?;
    let found = if local {
        admin::triage::classify_locally(app, &prompt)?
    } else {
        process::runtime()?.block_on(admin::triage::classify(app, &prompt))?
    };
    output.notes(&found.notices);
    Ok(output.report_fields(&found, |paint| text(&found, paint)))
}

fn text(Classification { assessment, signature, .. }: &Classification, paint: Paint) -> String {
    let Assessment { decision, reason, rules, .. } = assessment;
    let mut text = format!("{}: {}\n", paint.bold(&decision.to_string()), inline(reason));
    text += &format!("{} {signature}\n", paint.dim("signals:"));
    if !rules.is_empty() {
        let rules: Vec<_> = rules.iter().map(u32::to_string).collect();
        text += &format!("{} {}\n", paint.dim("rules:"), rules.join(", "));
    }
    text
}
