//! From the bytes of a reply to text that a model can read.

use std::rc::Rc;

use encoding_rs::{Encoding, UTF_8};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::{Element, HtmlToMarkdown, Node};
use muleteer_core::text::headline;
use reqwest::Url;
use tokio::sync::oneshot;

use crate::tool::Result;

/// Conversion recurses, so a deeper page could overflow the stack.
const MAX_DEPTH: usize = 512;
const STACK_BYTES: usize = 32 << 20;

const SKIPPED_TAGS: [&str; 7] = ["iframe", "img", "noscript", "script", "style", "svg", "template"];

/// HTML becomes Markdown, and other text stays as it is. `kind` is the content type, in lower case.
pub(super) async fn text(bytes: Vec<u8>, kind: String, url: Url) -> Result<String> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]).to_lowercase();
    let is_html = kind.contains("html") || (kind.is_empty() && head.contains("<html"));
    let declared = charset(&kind).or_else(|| charset(&head).filter(|_| is_html));
    let (text, ..) = declared.unwrap_or(UTF_8).decode(&bytes);
    if text.contains('\0') || text.starts_with("%PDF-") {
        let kind = headline(&kind, 100);
        return Err(format!("This is not text ({kind}). Download it with bash if you need it."));
    }
    let text = text.into_owned();
    if !is_html {
        return Ok(text);
    }
    // On a thread that nothing joins, so that a page built to be slow cannot hold up the run's end.
    let (converted, conversion) = oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let _ = thread.spawn(move || converted.send(markdown(&text, url)));
    (conversion.await.ok().flatten())
        .ok_or_else(|| "The page cannot be read. Try another source.".to_owned())
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

fn markdown(html: &str, base: Url) -> Option<String> {
    let link = move |handlers: &dyn Handlers, element: Element<'_>| {
        let words = handlers.walk_children(element.node).content;
        let href = element.attrs.iter().find(|attribute| &*attribute.name.local == "href");
        let target = (href.filter(|href| !href.value.starts_with('#')))
            .and_then(|href| base.join(&href.value).ok())
            .filter(|url| url.has_host() && !words.trim().is_empty());
        let link = target.map(|url| format!("[{}]({url})", words.trim()));
        Some(HandlerResult::from(link.unwrap_or(words)))
    };
    let converter = HtmlToMarkdown::builder()
        .skip_tags(SKIPPED_TAGS.into())
        .add_handler(vec!["a"], link)
        .build();
    let tree = converter.html_to_tree(html).ok()?;
    prune(&tree);
    Some(converter.tree_to_markdown(&tree))
}

fn prune(tree: &Rc<Node>) {
    let mut level = vec![Rc::clone(tree)];
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|node| node.children.borrow().clone()).collect();
    }
    level.iter().for_each(|node| node.children.borrow_mut().clear());
}
