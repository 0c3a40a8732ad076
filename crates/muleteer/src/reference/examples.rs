//! The examples and the links of every page.

use std::fs;
use std::path::PathBuf;

use clap::Parser as _;
use muleteer_config::Settings;
use regex::Regex;
use serde_json::Value;

use super::repository;
use super::schema::schema;
use crate::cli::Cli;

fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/guides", "docs/reference"];
    let files = folders.map(|it| repository().join(it).read_dir().unwrap());
    let files = files.into_iter().flatten().map(|file| file.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|it| it == "md"));
    pages.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
}

/// What the first group of `pattern` finds, and on which page.
fn found(pattern: &str) -> Vec<(PathBuf, String)> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for (page, text) in pages() {
        found.extend(pattern.captures_iter(&text).map(|it| (page.clone(), it[1].to_owned())));
    }
    assert!(!found.is_empty(), "{pattern}");
    found
}

#[test]
fn settings_are_read_and_fit_the_schema() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    for (page, text) in found("(?s)```toml\n(.*?)```") {
        let value: Value = toml_edit::de::from_str(&text).unwrap();
        let unfit = validator.validate(&value).err().map(|error| error.to_string());
        let unread = toml_edit::de::from_str::<Settings>(&text).err();
        assert!(unfit.is_none() && unread.is_none(), "{page:?}: {unfit:?}, {unread:?}");
    }
}

#[test]
fn command_lines_are_accepted() {
    let call = Regex::new(r"(?m)^(?:\$ )?(?:\w+=\S* )*(muleteer .*)").unwrap();
    for (page, block) in found("(?s)```(?:sh|console)\n(.*?)```") {
        for line in call.captures_iter(&block.replace("\\\n", "")) {
            let words = shlex::split(&line[1]).unwrap().into_iter();
            let parsed =
                Cli::try_parse_from(words.take_while(|it| !it.starts_with(['|', '&', '>', '<'])));
            let refusal = parsed.err().filter(clap::Error::use_stderr).map(|it| it.to_string());
            assert_eq!(refusal, None, "{page:?}: {}", &line[1]);
        }
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        let kept = |c: char| c.is_alphanumeric() || " -_".contains(c);
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(|c| !kept(c), "")
            .replace(' ', "-")
    };
    let is_broken = |(page, link): &(PathBuf, String)| {
        let (path, section) = link.split_once('#').unwrap_or((link, ""));
        let file = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
        let text = fs::read_to_string(&file).unwrap_or_default();
        let mut headings = text.lines().filter(|line| line.starts_with('#'));
        !(file.exists() && (section.is_empty() || headings.any(|it| anchor(it) == section)))
    };
    let broken: Vec<_> = found(r"\]\(([^):\s]+)\)").into_iter().filter(is_broken).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}
