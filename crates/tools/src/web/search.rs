//! The `web_search` tool, on the backend that the settings name.

use std::sync::Arc;

use async_trait::async_trait;
use muleteer_config::Search as Backend;
use muleteer_core::{Secrets, ToolOutput};
use muleteer_gate::Action;
use reqwest::header::ACCEPT;
use reqwest::{StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{body, build, is_within, request_failed, service_client, with_time_limit};
use crate::arguments::Arguments;
use crate::clip::{clip_line, clip_output};
use crate::context::ToolContext;
use crate::tool::{Invocation, Result, Tool};

const MAX_RESULTS: usize = 10;

pub(crate) static TOOL: Tool = Tool {
    name: "web_search",
    aliases: &["WebSearch"],
    description: "Search the web. Gives titles, addresses and excerpts.",
    parameters: || {
        json!({ "type": "object", "required": ["query"], "properties": {
            "query": { "type": "string" },
        }})
    },
    mutates: false,
    parse,
};

struct Search {
    /// The words, with a `site:` operator for each allowed domain. Not every engine obeys those.
    query: String,
    allowed: Vec<String>,
    blocked: Vec<String>,
}

fn parse(arguments: Arguments<'_>, _: &ToolContext) -> Result<Box<dyn Invocation>> {
    let words = arguments.text(&["query", "q"])?;
    if words.trim().is_empty() {
        return Err("`query` is empty. Say what to search for.".to_owned());
    }
    let allowed = arguments.texts(&["allowed_domains"])?;
    let blocked = arguments.texts(&["blocked_domains"])?;
    let sites: Vec<_> = allowed.iter().map(|domain| format!("site:{domain}")).collect();
    let query = format!("{} {}", words.trim(), sites.join(" OR ")).trim_end().to_owned();
    Ok(Box::new(Search { query, allowed, blocked }))
}

impl Search {
    async fn searxng(&self, base: &Url, secrets: &Secrets) -> Result<String> {
        let mut url = below(base, "/search");
        url.query_pairs_mut().append_pair("q", &self.query).append_pair("format", "json");
        let reply = ask(url, None).await?;
        let (results, failed) = (&reply["results"], &reply["unresponsive_engines"]);
        // SearXNG answers 200 even when every engine behind it failed.
        if results.get(0).is_none() && failed.get(0).is_some() {
            let failed = clip_line(&failed.to_string(), 300, secrets);
            return Err(format!(
                "Nothing was found, and some engines failed: {failed}. Try again."
            ));
        }
        Ok(self.list(results, "content", secrets))
    }

    async fn brave(&self, base: &Url, key: &SecretString, secrets: &Secrets) -> Result<String> {
        if self.query.chars().count() > 400 || self.query.split_whitespace().count() > 50 {
            return Err("A query may have 400 characters and 50 words. Shorten it.".to_owned());
        }
        let mut url = below(base, "/res/v1/web/search");
        let pairs =
            [("q", self.query.as_str()), ("result_filter", "web"), ("text_decorations", "false")];
        url.query_pairs_mut().extend_pairs(pairs);
        Ok(self.list(&ask(url, Some(key)).await?["web"]["results"], "description", secrets))
    }

    fn list(&self, results: &Value, excerpt: &str, secrets: &Secrets) -> String {
        let entry = |result: &Value| {
            let url = Url::parse(result["url"].as_str()?).ok()?;
            let has_host = |domain: &String| is_within(url.host_str().unwrap_or_default(), domain);
            let wanted = self.allowed.is_empty() || self.allowed.iter().any(has_host);
            let field =
                |name: &str| clip_line(result[name].as_str().unwrap_or_default(), 500, secrets);
            (wanted && !self.blocked.iter().any(has_host))
                .then(|| format!("{}\n{url}\n{}", field("title"), field(excerpt)))
        };
        let results = results.as_array().into_iter().flatten();
        let entries: Vec<String> = results.filter_map(entry).take(MAX_RESULTS).collect();
        if entries.is_empty() {
            "No results. Try other words.".to_owned()
        } else {
            entries.join("\n\n")
        }
    }
}

/// `base` with `path` at its end, whether or not the user wrote it.
fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/').trim_end_matches(path)));
    url
}

async fn ask(url: Url, key: Option<&SecretString>) -> Result<Value> {
    let mut request = build(service_client(&url))
        .await
        .map_err(request_failed)?
        .get(url)
        .header(ACCEPT, "application/json");
    if let Some(key) = key {
        request = request.header("X-Subscription-Token", key.expose_secret());
    }
    let reply = request.send().await.map_err(request_failed)?;
    let status = reply.status();
    let (bytes, _) = body(reply).await?;
    let advice = match (status, serde_json::from_slice::<Value>(&bytes)) {
        (StatusCode::OK, Ok(reply)) if reply.is_object() => return Ok(reply),
        (StatusCode::TOO_MANY_REQUESTS, _) => "Wait, and search less often",
        (StatusCode::FORBIDDEN, _) if key.is_none() => {
            "Report that SearXNG needs `json` under `search.formats` in its settings.yml"
        }
        _ => "Report that [web_search] in Muleteer's settings may be wrong, and invent no source",
    };
    Err(format!("The search service answered {status}, with no results. {advice}."))
}

#[async_trait]
impl Invocation for Search {
    fn action(&self) -> Action<'_> {
        Action::Search(&self.query)
    }

    fn subject(&self) -> &str {
        &self.query
    }

    async fn run(self: Box<Self>, context: Arc<ToolContext>) -> Result<ToolOutput> {
        let ToolContext { resources, secrets, .. } = &*context;
        let list = match resources.search.as_ref()? {
            Backend::Searxng { url } => with_time_limit(self.searxng(url, secrets)).await?,
            Backend::Brave { url, key } => with_time_limit(self.brave(url, key, secrets)).await?,
            Backend::Mcp { tool } => {
                let tool = resources.servers.tool(tool)?;
                return Ok(tool
                    .call(json!({ tool.query_parameter(): self.query }), &context)
                    .await);
            }
        };
        Ok(ToolOutput::text(clip_output(list, secrets)))
    }
}
