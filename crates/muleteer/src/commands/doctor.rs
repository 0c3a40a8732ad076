//! `doctor`.

use muleteer_app::admin::doctor::{Check, Diagnosis, Severity};
use muleteer_app::{App, admin};
use muleteer_core::text::counted;

use crate::exit::Exit;
use crate::show::Output;
use crate::show::paint::{Paint, inline};

pub(super) fn run(app: &App, output: Output) -> Exit {
    let diagnosis = admin::doctor::diagnose(app);
    output
        .report_fields(&diagnosis, |paint| describe(&diagnosis, paint))
        .and(Exit::ok_if(diagnosis.is_healthy()))
}

fn describe(Diagnosis { version, system, checks }: &Diagnosis, paint: Paint) -> String {
    let mut text = format!("muleteer {version} on {system}\n");
    for area in checks.chunk_by(|one, next| one.area == next.area) {
        text += &format!("\n{}\n", paint.bold(area[0].area));
        text.extend(area.iter().map(|check| line(check, paint)));
    }
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let problems = counted(count(Severity::Problem), "problem");
    format!("{text}\n{problems}, {}\n", counted(count(Severity::Warning), "warning"))
}

fn line(Check { status, message, hint, .. }: &Check, paint: Paint) -> String {
    let status = match status {
        Severity::Ok => paint.green("ok     "),
        Severity::Warning => paint.yellow("warning"),
        Severity::Problem => paint.red("problem"),
    };
    let hint =
        hint.iter().map(|hint| format!("{:11}{} {}\n", "", paint.cyan("hint:"), inline(hint)));
    format!("  {status}  {}\n{}", inline(message), hint.collect::<String>())
}
