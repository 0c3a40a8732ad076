//! Follows `docs/tutorial.md` with the real binary.
//!
//! | Block | What the test does |
//! |---|---|
//! | `console` | Runs each `$` line and compares its output. A command must exit 0 unless `echo $?` follows it. |
//! | `sh` | Runs it, with the simulated gateway in the place of Anthropic |
//! | Any other | Saves it under the path that ends the paragraph before it |

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::bed::{Bed, PATH, eventually};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/tutorial.md");

/// The port of the page's toy model. The test uses a free one instead.
const TOY_PORT: &str = "8765";

/// `script` in a shell that finds `muleteer`, with stderr joined to stdout as on a terminal.
fn shell(bed: &Bed, script: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_muleteer")).parent().unwrap();
    let mut command = bed.sealed("sh");
    command.env("PATH", format!("{}:{}", binaries.display(), PATH.to_str().unwrap()));
    command.args(["-ec", &format!("exec 2>&1\n{script}")]);
    command
}

/// `output` without paths, times, token counts and the padding of columns.
fn masked(output: &str) -> String {
    let masks = [
        (r"(/home/you|~)/hello|\$BED/project", "PROJECT"),
        (r"(\d{4}-\d\d-\d\d )?\d\d:\d\d(:\d\d)?", "TIME"),
        (r"(?m), (\d+m ?)?\d+s$", ", DURATION"),
        (r"[\d.]+k? tokens|[\d.]+k\b", "TOKENS"),
        (r" +", " "),
    ];
    masks.iter().fold(output.trim_end().to_owned(), |text, (pattern, mask)| {
        Regex::new(pattern).unwrap().replace_all(&text, *mask).into_owned()
    })
}

/// Each command of a `console` block, with the output and exit code that the block shows.
fn commands(block: &str) -> Vec<(&str, &str, i32)> {
    let mut commands: Vec<(&str, &str, i32)> = Vec::new();
    for entry in block.strip_prefix("$ ").unwrap().split("\n$ ") {
        match entry.split_once('\n').unwrap_or((entry, "")) {
            ("echo $?", code) => commands.last_mut().unwrap().2 = code.trim().parse().unwrap(),
            (command, output) => commands.push((command, output, 0)),
        }
    }
    commands
}

#[test]
fn each_command_gives_the_output_and_exit_code_on_the_page() {
    let bed = Bed::new();
    bed.only_settings("");
    let toy = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let page = fs::read_to_string(PAGE).unwrap().replace(TOY_PORT, &toy.port().to_string());
    let blocks = Regex::new(r"(?s)(?:`(?<path>[^`\s]+)`:\n\n)?```(?<kind>\w+)\n(?<text>.*?)```");
    let mut servers = Vec::new();

    for block in blocks.unwrap().captures_iter(&page) {
        match &block["kind"] {
            "console" => {
                for (command, output, exit) in commands(&block["text"]) {
                    if let Some(server) = command.strip_suffix('&') {
                        servers.push(bed.launch(&mut shell(&bed, &format!("exec {server}"))));
                        eventually("the toy model to listen", || TcpStream::connect(toy).ok());
                        continue;
                    }
                    let ran = bed.launch(&mut shell(&bed, command)).wait();
                    assert_eq!(masked(&ran.stdout), masked(output), "$ {command}\n{ran}");
                    assert_eq!(ran.exit, Some(exit), "$ {command}\n{ran}");
                }
            }
            "sh" => {
                let mut script = shell(&bed, &block["text"]);
                let ran = bed.launch(script.env("ANTHROPIC_BASE_URL", bed.gateway.url())).wait();
                assert_eq!(ran.exit, Some(0), "{ran}");
            }
            _ => {
                bed.write(&block["path"], &block["text"]);
            }
        }
    }
    assert_eq!(bed.prompts().len(), 3, "the last section runs the workflow on the real provider");
}
