//! One mission, or the list of them, as text.

use muleteer_app::run::mission::{
    CheckResult, Evidence, EvidenceState, MissionReport, MissionState, MissionSummary, Stage, Task,
    Verdict,
};
use muleteer_core::RunStatus;
use muleteer_core::text::{counted, headline};

use crate::show::paint::{Paint, indent, inline};
use crate::show::{fault, minute, table};

/// How many lines of a failed check's output are shown.
const LAST_LINES: usize = 8;

pub(super) fn list(missions: &[MissionSummary], paint: Paint) -> String {
    if missions.is_empty() {
        return "no missions yet: start one with `muleteer mission start GOAL --check COMMAND`\n"
            .to_owned();
    }
    let headings = ["MISSION", "STATE", "TASKS", "STARTED", "PROJECT", "GOAL"];
    let row = |it: &MissionSummary| {
        [
            it.mission.to_owned(),
            state(it.state, it.status, paint),
            format!("{}/{}", it.done, it.tasks),
            minute(it.started_at),
            inline(it.project.rsplit('/').next().unwrap_or_default()),
            inline(&headline(it.goal, 50)),
        ]
    };
    table::tabulate(headings, missions.iter().map(row), paint)
}

pub(super) fn mission(report: &MissionReport, paint: Paint) -> String {
    let MissionReport { run, status, mission } = report;
    let title = paint.bold(&format!("mission {}", run.name));
    let branch = mission.branch.as_ref().map(|name| format!(", on branch {}", inline(name)));
    let mut text = format!(
        "{title} {}{}{}\n",
        state(mission.state(), *status, paint),
        if mission.applied { " and applied" } else { "" },
        branch.unwrap_or_default()
    );
    let checks = match mission.results() {
        [] => {
            mission.brief.checks.iter().map(|it| format!("  not run  {}\n", inline(it))).collect()
        }
        results => results.iter().map(|result| check(result, "  ", paint)).collect(),
    };
    for (heading, body) in [
        ("Goal", indent(&mission.brief.goal, "  ")),
        ("Tasks", tasks(&mission.tasks, paint)),
        ("Checks on the branch", checks),
        ("Evidence", evidence(&mission.evidence, paint)),
        ("The planner asks", indent(mission.question().unwrap_or_default(), "  ")),
        ("Why it failed", indent(mission.failure().unwrap_or_default(), "  ")),
    ] {
        if !body.is_empty() {
            text += &format!("\n{}\n{body}", paint.bold(heading));
        }
    }
    text.extend(advice(report).map(|advice| format!("\n{}", fault::hint(&advice, paint))));
    text
}

fn tasks(tasks: &[Task], paint: Paint) -> String {
    let row = |task: &Task| {
        let stage = match task.stage {
            Stage::Done => paint.green(task.stage.name()),
            Stage::Blocked | Stage::Rejected => paint.red(task.stage.name()),
            Stage::Waiting => task.stage.name().to_owned(),
            _ => paint.cyan(task.stage.name()),
        };
        let facts = [
            (task.verdict == Some(Verdict::Pass)).then(|| "passed review".to_owned()),
            (task.repairs > 0).then(|| counted(task.repairs as usize, "repair")),
            (!task.spec.depends_on.is_empty())
                .then(|| format!("after {}", inline(&task.spec.depends_on.join(", ")))),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
        [paint.bold(&inline(&task.spec.id)), task.spec.role.name().to_owned(), stage, facts]
    };
    let lines = table::align(&Vec::from_iter(tasks.iter().map(row)));
    lines
        .iter()
        .zip(tasks)
        .map(|(line, task)| format!("  {line}\n{}", details(task, paint)))
        .collect()
}

fn details(task: &Task, paint: Paint) -> String {
    const MARGIN: &str = "    ";
    let mut text = indent(&task.spec.objective, MARGIN);
    if !task.changed_tests.is_empty() {
        let files = inline(&task.changed_tests.join(", "));
        text += &format!("{MARGIN}{} {files}\n", paint.yellow("changed tests:"));
    }
    if task.stage == Stage::Done {
        return text;
    }
    let fixes = task.review.iter().flat_map(|review| &review.required_fixes);
    let lines = (task.spec.criteria.iter().map(|it| ("criterion:", it)))
        .chain(task.spec.checks.iter().map(|it| ("check:", it)))
        .chain(task.reasons.iter().map(|it| ("why:", it)))
        .chain(fixes.map(|it| ("to fix:", it)));
    text.extend(lines.map(|(label, it)| format!("{MARGIN}{} {}\n", paint.dim(label), inline(it))));
    text.extend(task.results.iter().filter(|it| it.rejects()).map(|it| check(it, MARGIN, paint)));
    if let (Stage::Blocked, Some(commit)) = (task.stage, task.own_commit()) {
        text += &format!("{MARGIN}{} git show {commit:.12}\n", paint.dim("its work:"));
    }
    text
}

fn check(result: &CheckResult, margin: &str, paint: Paint) -> String {
    let command = inline(&result.command);
    if result.passed {
        return format!("{margin}{}  {command}\n", paint.green("passed"));
    }
    let lines: Vec<&str> = result.output.lines().collect();
    let end = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    format!(
        "{margin}{}  {command}\n{}",
        paint.red("failed"),
        indent(&end, &format!("{margin}  | "))
    )
}

fn evidence(evidence: &[Evidence], paint: Paint) -> String {
    let row = |it: &Evidence| {
        let state = match (it.state, it.accepted_by) {
            (_, Some(by)) => format!("{} by {}", paint.green(it.state.name()), by.name()),
            (EvidenceState::Proposed, _) => paint.yellow(it.state.name()),
            _ => paint.dim(it.state.name()),
        };
        let route = it.route.as_ref().map(|route| format!(" on {route}")).unwrap_or_default();
        [paint.bold(&it.id), state, inline(&format!("from {}{route}", it.step))]
    };
    let entry = |(line, it): (&String, &Evidence)| {
        if it.state == EvidenceState::Stale {
            return format!("  {line}\n    {}\n", paint.dim(&inline(&headline(&it.summary, 90))));
        }
        let details = it.details.iter().map(|detail| format!("    - {}\n", inline(detail)));
        format!("  {line}\n{}{}", indent(&it.summary, "    "), String::from_iter(details))
    };
    table::align(&Vec::from_iter(evidence.iter().map(row)))
        .iter()
        .zip(evidence)
        .map(entry)
        .collect()
}

fn state(state: MissionState, status: RunStatus, paint: Paint) -> String {
    match (state, status) {
        (MissionState::Completed, _) => paint.green(state.name()),
        (MissionState::Failed, _) => paint.red(state.name()),
        (MissionState::Cancelled, _) => paint.dim(state.name()),
        (_, RunStatus::Running) => paint.cyan(state.name()),
        (MissionState::AwaitingUser | MissionState::Planned, _) => paint.yellow(state.name()),
        (_, RunStatus::Paused) => paint.yellow("paused"),
        _ => paint.yellow("stopped"),
    }
}

fn advice(MissionReport { run, status, mission }: &MissionReport) -> Option<String> {
    let name = &run.name;
    Some(match mission.state() {
        _ if run.simulated => return None,
        _ if *status == RunStatus::Running => format!("follow it with `muleteer logs -f {name}`"),
        MissionState::Cancelled => return None,
        MissionState::Completed if mission.applied || mission.tip == mission.base => return None,
        MissionState::Completed => {
            format!("merge it into your checkout with `muleteer mission apply {name}`")
        }
        MissionState::AwaitingUser => {
            format!("reply with `muleteer mission answer {name} \"ANSWER\"`")
        }
        MissionState::Failed => format!(
            "change the tasks with `mission edit` or `mission add`, then `muleteer mission run {name}`"
        ),
        MissionState::Planning | MissionState::Planned | MissionState::Active => {
            format!("go on with `muleteer mission run {name}`")
        }
    })
}
