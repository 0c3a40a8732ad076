//! What this crate knows, for requests that another program sends.

use muleteer_core::{Fault, Model};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::family::Family;
use crate::fault::{Problem, quoted};
use crate::{Client, endpoint};

impl Client {
    /// The fault for an error that `model` answered with. `body` need not be JSON.
    pub fn diagnose(model: &Model, status: u16, headers: &[(String, String)], body: &str) -> Fault {
        let headers: HeaderMap = (headers.iter())
            .filter_map(|(name, value)| {
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
            })
            .collect();
        Problem::reported(status, body).fault(model, &headers)
    }

    /// `words` on one short line, without the keys of `model`.
    pub fn quote(model: &Model, words: &str) -> String {
        quoted(words, model)
    }

    /// The base URL of `model`, as the makers' own libraries want it.
    pub fn base_url(model: &Model) -> String {
        let url = endpoint::shown(model);
        let operations = ["/v1/messages", "/messages", "/chat/completions"];
        operations.iter().find_map(|end| url.strip_suffix(end)).unwrap_or(&url).to_owned()
    }

    /// Whether `model` is known to take a level of effort, and not a budget of tokens.
    pub fn thinks_adaptively(model: &Model) -> bool {
        Family::of(&model.id).thinks_adaptively()
    }
}
