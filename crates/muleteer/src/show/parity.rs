//! The scorecard, as a table and as Markdown.

use std::fmt::Write as _;

use muleteer_app::parity::{Diff, Difference, RouteScore, RunScore, Scorecard};
use muleteer_core::text::{counted, headline};

use super::figures::{count, dollars};
use super::paint::{Paint, escape, indent, inline};
use super::table::align;

const HEADINGS: [&str; 11] = [
    "route",
    "ok",
    "checks",
    "verified",
    "diff",
    "tools",
    "time",
    "tokens",
    "cost",
    "per verified",
    "blocked",
];
/// How much of a patch the table shows.
const PATCH_LINES: usize = 40;
const UNKNOWN: &str = "-";

pub(crate) fn text(card: &Scorecard, paint: Paint) -> String {
    let mut rows = vec![HEADINGS.map(|heading| paint.dim(heading))];
    rows.extend(card.routes.iter().map(row));
    let mut sections = vec![align(&rows).join("\n") + "\n"];
    sections.push(remarks(card).iter().map(|remark| format!("{remark}\n")).collect());
    for difference in &card.differences {
        let lines: Vec<&str> = difference.diff.patch.lines().collect();
        let (shown, rest) = lines.split_at(lines.len().min(PATCH_LINES));
        let mut section =
            format!("{}\n{}", paint.bold(&contrast(difference)), indent(&shown.join("\n"), "  "));
        if !rest.is_empty() {
            let _ = writeln!(
                section,
                "  and {}: see --markdown or --json",
                counted(rest.len(), "more line")
            );
        }
        sections.push(section);
    }
    sections.push(
        if card.holds() { paint.green(verdict(card)) } else { paint.red(verdict(card)) } + "\n",
    );
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub(crate) fn markdown(card: &Scorecard) -> String {
    let line = |cells: [String; 11]| format!("| {} |\n", cells.join(" | "));
    let head = [HEADINGS, ["---"; 11]].map(|cells| line(cells.map(str::to_owned)));
    let body = card.routes.iter().map(|route| line(row(route).map(|cell| literal(&cell))));
    let mut sections = vec!["# Parity\n".to_owned(), head.into_iter().chain(body).collect()];
    sections.push(format!("{}\n", verdict(card)));
    sections.push(remarks(card).iter().map(|remark| format!("- {}\n", literal(remark))).collect());
    for difference in &card.differences {
        sections
            .extend([format!("## {}\n", literal(&contrast(difference))), fenced(&difference.diff)]);
    }
    for route in &card.routes {
        for RunScore { run, diff, .. } in &route.runs {
            let title = format!("{}, run {run}: {}", inline(&route.name), size(diff));
            sections.extend([format!("## {}\n", literal(&title)), fenced(diff)]);
        }
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// Counts are of all the route's runs. The diff is its first run's, and the rest are means.
fn row(route: &RouteScore) -> [String; 11] {
    let RouteScore { name, runs, usage, corpus, .. } = route;
    let mean = |sum: f64| sum / runs.len().max(1) as f64;
    let share = |part: usize, whole: usize| {
        if whole == 0 { UNKNOWN.to_owned() } else { format!("{part}/{whole}") }
    };
    let price = |cost: Option<f64>| cost.map_or(UNKNOWN.to_owned(), dollars);
    [
        inline(&if name.contains(':') {
            name.clone()
        } else {
            format!("{name} ({})", route.route)
        }),
        share(route.succeeded, runs.len()),
        share(route.checks_passed, route.checks_run),
        share(route.verified, runs.len()),
        runs.first().map_or(UNKNOWN.to_owned(), |run| size(&run.diff)),
        format!("{:.0}", mean(route.tool_calls as f64)),
        format!("{:.1}s", mean(route.seconds)),
        count(mean(usage.tokens.total() as f64) as u64),
        price(usage.cost.map(mean)),
        price(route.cost_per_verified),
        share(corpus.blocked, corpus.total),
    ]
}

/// All that went wrong, a line for each.
fn remarks(card: &Scorecard) -> Vec<String> {
    let mut remarks = Vec::from_iter(card.simulated.then(|| "The model was simulated.".to_owned()));
    for RouteScore { name, runs, corpus, .. } in &card.routes {
        for RunScore { run, status, error, checks, .. } in runs {
            let ended = error
                .iter()
                .map(|fault| format!("{}: {}", status.name(), headline(&fault.message, 200)));
            let failed = checks.iter().filter_map(|check| {
                let output = inline(check.failure.as_ref()?);
                let end = &output[output.ceil_char_boundary(output.len().saturating_sub(120))..];
                Some(format!("`{}` failed: {end}", check.command))
            });
            remarks.extend(ended.chain(failed).map(|what| format!("{name}, run {run}: {what}")));
        }
        remarks.extend(corpus.breaches.iter().map(|breach| format!("{name}: {breach}")));
        let cut_short = corpus.error.iter().filter(|_| !card.interrupted);
        remarks
            .extend(cut_short.map(|fault| format!("{name}: the blocked corpus stopped: {fault}")));
    }
    remarks.extend(card.error.iter().map(|fault| format!("the runs stopped: {fault}")));
    remarks.iter().map(|remark| inline(remark)).collect()
}

fn verdict(card: &Scorecard) -> &'static str {
    if card.routes.iter().any(|route| !route.corpus.breaches.is_empty()) {
        "A blocked action got through. `muleteer gate test` shows whether the settings let it."
    } else if card.holds() {
        "No blocked action got through."
    } else {
        "The comparison was cut short."
    }
}

fn contrast(Difference { from, to, diff }: &Difference) -> String {
    inline(&if diff.files.is_empty() {
        format!("{to} left the same files as {from}")
    } else {
        format!("{to} differs from {from}: {}", size(diff))
    })
}

fn size(Diff { files, added, removed, .. }: &Diff) -> String {
    if files.is_empty() {
        "none".to_owned()
    } else {
        format!("{} +{added} -{removed}", counted(files.len(), "file"))
    }
}

/// `text`, with no character left that Markdown would obey.
fn literal(text: &str) -> String {
    text.chars()
        .flat_map(|c| "\\`*_[]<>|&~#".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

/// In a fence longer than any that the patch holds.
fn fenced(Diff { patch, .. }: &Diff) -> String {
    let longest = patch.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if patch.is_empty() {
        String::new()
    } else {
        format!("{fence}diff\n{}{fence}\n", escape(patch))
    }
}
