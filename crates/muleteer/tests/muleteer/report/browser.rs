//! Headless Chromium, from `scripts/install-chromium`.

use std::process::Command;

use serde_json::{Value, json};

use crate::bed::{Bed, PATH};

/// A report allows no script, so this page frames it and looks in from outside.
const PROBE: &str = include_str!("probe.html");

/// What `probe.html` finds in each file of the project, opened in the light or the dark scheme.
pub(super) fn open<const PAGES: usize>(bed: &Bed, pages: [(&str, &str); PAGES]) -> [Value; PAGES] {
    bed.write("probe.html", PROBE.replace("PAGES", &json!(pages[..]).to_string()));
    let mut browser = chromium(bed);
    browser.arg("--dump-dom").arg(format!("file://{}", bed.path("probe.html").display()));
    let ran = bed.launch(&mut browser).wait();
    let found =
        ran.stdout.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let (found, _) = found.unwrap_or_else(|| panic!("{ran}"));
    let found: Vec<Value> = serde_json::from_str(found).unwrap_or_else(|_| panic!("{ran}"));
    found.try_into().unwrap()
}

fn chromium(bed: &Bed) -> Command {
    let candidates = ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .flat_map(|name| std::env::split_paths(&*PATH).map(move |folder| folder.join(name)));
    let program = candidates.into_iter().find(|file| file.is_file());
    let mut browser = bed.sealed(program.expect("run scripts/install-chromium first"));
    browser.args([
        "--headless",
        // The browser's sandbox does not start as root, which is how containers run tests.
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
    ]);
    browser
}
