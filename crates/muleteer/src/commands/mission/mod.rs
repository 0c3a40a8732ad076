//! `mission`.

mod flags;
mod show;

use muleteer_app::mission::{Amendment, MissionReport, Order, TaskSpec, Wanted};
use muleteer_app::{FORMAT, Job};
use muleteer_core::Fault;
use serde_json::json;

use self::flags::Action;
pub(crate) use self::flags::{Command, role};
use super::run::{self, Starter};
use crate::cli::PassFlags;
use crate::exit::Exit;
use crate::process;
use crate::show::paint::{escape, inline};

pub(super) fn dispatch(
    Command::Mission(action): Command,
    starter: &Starter,
) -> Result<Exit, Fault> {
    let &Starter { app, output, .. } = starter;
    let done = |report: MissionReport, news: &str| {
        output.report(&report.document(), |_| format!("{}\n", escape(news)));
    };
    match *action {
        Action::Start { goal, check, profile, draft, start } => {
            let goal = run::prompt(Some(goal))?;
            let wanted = Wanted { goal, checks: check, profile, program: None, draft };
            return starter.job(Job::Mission(wanted), start);
        }
        Action::Run { mission, task, pass } => {
            return go_on(starter, &mission, task.map_or(Order::All, Order::Run), pass);
        }
        Action::Verify { mission, task, pass } => {
            return go_on(starter, &mission, Order::Verify(task), pass);
        }
        Action::Answer { mission, answer, pass } => {
            app.amend_mission(&mission, Amendment::Answer(run::prompt(Some(answer))?))?;
            return starter.resume(&mission, pass);
        }
        Action::List => {
            let reports = app.missions()?;
            let missions: Vec<_> = reports.iter().map(MissionReport::summary).collect();
            let document = json!({"format": FORMAT, "missions": missions});
            output.report(&document, |paint| show::list(&missions, paint));
        }
        Action::Show { mission } => {
            let report = app.mission(&mission)?;
            output.report(&report.document(), |paint| show::mission(&report, paint));
        }
        Action::Packet { mission, task } => {
            let packet = app.mission_packet(&mission, &task)?;
            let document = json!({
                "format": FORMAT, "mission": mission, "task": task, "digest": packet.digest,
                "evidence": packet.evidence, "omitted": packet.omitted, "text": packet.text,
            });
            output.report(&document, |paint| {
                format!(
                    "{}\n\n{}\n",
                    escape(&packet.text),
                    paint.dim(&format!("sha256 {}", packet.digest))
                )
            });
        }
        Action::Accept { mission, evidence } => {
            let news = format!("accepted {evidence}: later packets will hold it");
            done(app.amend_mission(&mission, Amendment::Accept(evidence))?, &news);
        }
        Action::Reject { mission, evidence } => {
            let news = format!("rejected {evidence}: no later packet will hold it");
            done(app.amend_mission(&mission, Amendment::Reject(evidence))?, &news);
        }
        Action::Add { mission, objective, id, task } => {
            let blank = TaskSpec { id: id.unwrap_or_default(), objective, ..TaskSpec::default() };
            let report = app.amend_mission(&mission, Amendment::Add(task.over(blank)))?;
            let id = report.mission.tasks.last().map(|task| inline(&task.spec.id));
            done(report, &format!("added task {}", id.unwrap_or_default()));
        }
        Action::Edit { mission, id, remove: true, .. } => {
            let news = format!("removed task {id}");
            done(app.amend_mission(&mission, Amendment::Remove(id))?, &news);
        }
        Action::Edit { mission, id, objective, task, .. } => {
            let old = app.mission(&mission)?.mission.task(&id)?.spec.clone();
            let objective = objective.unwrap_or(old.objective.clone());
            let edit = Amendment::Edit(task.over(TaskSpec { objective, ..old }));
            done(app.amend_mission(&mission, edit)?, &format!("task {id} will begin afresh"));
        }
        Action::Cancel { mission } => {
            let report = process::runtime()?.block_on(app.cancel_mission(&mission))?;
            let kept = report.mission.branch.as_ref().map(|name| format!("; branch {name} stays"));
            done(report, &format!("cancelled mission {mission}{}", kept.unwrap_or_default()));
        }
        Action::Apply { mission } => {
            let report = process::runtime()?.block_on(app.apply_mission(&mission))?;
            let news = format!(
                "merged branch {} into {}",
                report.mission.branch.as_deref().unwrap_or_default(),
                report.run.project.display()
            );
            done(report, &news);
        }
    }
    Ok(Exit::Ok)
}

fn go_on(starter: &Starter, mission: &str, order: Order, pass: PassFlags) -> Result<Exit, Fault> {
    starter.carry_out(pass.detach, || {
        let choices = pass.into_choices(|warning| starter.output.note(warning));
        starter.app.run_mission(mission, order, choices)
    })
}
