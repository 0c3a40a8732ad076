//! Which addresses a provider may have.

use muleteer_core::{Fault, FaultKind};
use url::{Host, Url};

/// Refuses an address that is malformed, or that would expose a key. Never quotes more than its host.
pub(crate) fn check(provider: &str, address: &str, allow_http: bool) -> Result<(), Fault> {
    let fault = |problem: &str| {
        Fault::new(FaultKind::Settings, format!("the base URL of `{provider}` {problem}"))
    };
    let Some(url) = web_address(address) else {
        return Err(fault("is not an HTTP address")
            .hint("write it in full, such as https://api.acme.example/v1"));
    };
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(fault("has a user name, a query or a fragment")
            .hint("give keys with `api_key` or `headers`"));
    }
    if url.scheme() == "http" && !allow_http && !url.host().is_some_and(|host| is_loopback(&host)) {
        let host = url.host_str().unwrap_or_default();
        return Err(fault(&format!("would send prompts and keys to {host} over plain HTTP"))
            .hint(format!("use https, or set `allow_http = true` under [providers.{provider}]")));
    }
    Ok(())
}

pub(crate) fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_loopback(host: &Host<&str>) -> bool {
    match *host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    }
}
