//! `web_fetch` and `web_search`, against servers on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{calling, has};
use crate::bed::Bed;

struct WebServer {
    host: String,
    /// The head of each request.
    seen: Arc<Mutex<Vec<String>>>,
}

impl WebServer {
    /// For a path, `serve` gives a status with any headers, and a body.
    fn start(serve: impl Fn(&str) -> (String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let seen = site.seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let (status, body) = serve(head.split(' ').nth(1).unwrap_or_default());
                seen.lock().unwrap().push(head);
                let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn ok(kind: &str, body: impl Into<Vec<u8>>) -> (String, Vec<u8>) {
    (format!("200 OK\r\ncontent-type: {kind}"), body.into())
}

#[test]
fn without_a_network_or_by_the_projects_rules_there_is_no_web() {
    let (bed, site) = (Bed::new(), WebServer::start(|_| ok("text/plain", "inside")));
    bed.settings(&format!(
        "[web_search]\nbackend = 'searxng'\nurl = '{}'\n[policies.offline]\nnetwork = false",
        site.url("")
    ));
    let ran = bed.cli(&["task", "Use WebFetch.", "--policy", "offline"]);
    has(&ran.stderr, "the policy `offline` has no network");
    assert!(!bed.offers("web_fetch") && !bed.offers("web_search"));

    let rules = json!({ "permissions": { "deny": ["WebSearch", "WebFetch(domain:127.0.0.1)"] } });
    bed.write(".claude/settings.json", rules.to_string());
    bed.call(&[("web_fetch", json!({ "url": site.url("/") }))], &["--allow", "host:127.0.0.1"])
        .json(0);
    has(&bed.results()[0], "`WebFetch(domain:127.0.0.1)` is denied");
    assert!(!bed.offers("web_search") && site.seen().is_empty());
}

#[test]
fn brave_gets_its_key_in_a_header_and_nothing_else_does() {
    let hit = json!({ "title": "One", "url": "https://one.example/", "description": "By canary-for-search" });
    let site = WebServer::start(move |_| {
        ok("application/json", json!({ "web": { "results": [hit] } }).to_string())
    });
    let bed = Bed::new();
    bed.settings(&format!(
        "[web_search]\nbackend = 'brave'\napi_key = 'env:FINDER'\nurl = '{}'",
        site.url("")
    ));
    let prompt = calling(&[("web_search", json!({ "query": "mules" }))]);
    bed.launch(bed.command(&["task", &prompt]).env("FINDER", "canary-for-search")).wait();
    assert_eq!(bed.results(), ["One\nhttps://one.example/\nBy [redacted]"]);
    has(
        &site.seen()[0],
        "GET /res/v1/web/search?q=mules&result_filter=web&text_decorations=false ",
    );
    has(&site.seen()[0], "x-subscription-token: canary-for-search");

    has(&bed.cli(&["task", &prompt]).stderr, "needs FINDER, which is not set");
    assert!(!bed.offers("web_search"));
}
