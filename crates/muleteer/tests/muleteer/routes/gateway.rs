//! Runs through a real 9Router, in front of the simulator. Opt in with `scripts/test-gateway`.

use std::net::{TcpListener, TcpStream};
use std::path::Path;

use muleteer_sim::{Reply, Request};
use serde_json::{Value, json};

use crate::bed::{Bed, Live, Ran, eventually, of_steps};

/// A 9Router of the bed's own, on loopback. `chat/ID` and `messages/ID` lead to the simulator.
struct NineRouter {
    bed: Bed,
    url: String,
    key: String,
    _server: Live,
}

impl NineRouter {
    fn start(model: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let bed = Bed::with(model);
        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools");
        let app = tools.join("9router").canonicalize().expect("run scripts/test-gateway");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        // 9router's launcher would listen on every interface, and look for updates.
        let mut server = bed.sealed(tools.join("bin/node"));
        server.arg("custom-server.js").current_dir(app).env("DATA_DIR", bed.path("../9router"));
        server.env("HOSTNAME", "127.0.0.1").env("PORT", address.port().to_string());
        server.env("INITIAL_PASSWORD", "scratch").env("MODEL_CATALOG_SYNC", "off");
        let _server = bed.launch(server.env("DISABLE_BACKGROUND_TOKEN_REFRESH", "1"));
        eventually("9Router to listen", || TcpStream::connect(address).ok());

        let mut router =
            Self { bed, url: format!("http://{address}"), key: String::new(), _server };
        router.post("auth/login", &json!({ "password": "scratch" }));
        router.connect("chat", "openai-compatible");
        router.connect("messages", "anthropic-compatible");
        router.key =
            router.post("keys", &json!({ "name": "test" }))["key"].as_str().unwrap().into();
        let provider = |name, api| {
            let url = &router.url;
            format!(
                "[providers.{name}]\napi = '{api}'\nbase_url = '{url}'\napi_key = 'env:NINE_KEY'\n"
            )
        };
        let providers =
            provider("openai", "openai-completions") + &provider("anthropic", "anthropic-messages");
        router.bed.only_settings(&(providers + "[limits]\nretries = 0"));
        router
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let mut curl = self.bed.sealed("curl");
        curl.args(["-sS", "--fail-with-body", "--cookie", "../jar", "--cookie-jar", "../jar"]);
        curl.args(["--header", "content-type: application/json", "--data", &body.to_string()]);
        self.bed.launch(curl.arg(format!("{}/api/{path}", self.url))).wait().json(0)
    }

    fn connect(&self, prefix: &str, kind: &str) {
        let upstream = format!("{}/v1", self.bed.gateway.url());
        let node = json!({
            "name": prefix, "prefix": prefix, "type": kind, "apiType": "chat", "baseUrl": upstream,
        });
        let id = &self.post("provider-nodes", &node)["node"]["id"];
        self.post("providers", &json!({ "provider": id, "name": prefix, "apiKey": "upstream" }));
    }

    fn cli(&self, arguments: &[&str]) -> Ran {
        self.bed.launch(self.bed.command(arguments).env("NINE_KEY", &self.key)).wait()
    }

    /// The kind of fault, if any, of a task's first attempt on `model`.
    fn fault_of(&self, model: &str) -> Value {
        self.cli(&["health", "reset", "--json"]).json(0);
        let ran = self.cli(&["task", "Go", "--json", "--model", model]);
        let document: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert!(document["steps"][0]["attempts"][0].is_object(), "{ran}");
        document["steps"][0]["attempts"][0]["fault"]["kind"].clone()
    }
}

/// Muleteer's protocol, and then the one that 9Router speaks to the simulator.
const CROSSINGS: [&str; 4] =
    ["openai/chat", "openai/messages", "anthropic/chat", "anthropic/messages"];

#[test]
#[ignore = "needs 9Router: run scripts/test-gateway"]
fn a_workflow_crosses_it_in_every_pair_of_protocols() {
    let router = NineRouter::start(muleteer_sim::directed());
    router.bed.workflow(
        r#"const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] }
        await agent(`@@tool write {"path": "note.txt", "content": "héllo ${args}"}@@`)
        return parallel([
          () => agent('@@tool bash {"command": "cat note.txt"}@@ @@echo@@'),
          () => agent('@@json {"n": 7}@@', { schema }),
        ])"#,
    );
    for crossing in CROSSINGS {
        let model = format!("{crossing}/any");
        let ran = router.cli(&["run", "w", "--json", "--model", &model, "--args", crossing]);
        let document = ran.json(0);
        assert_eq!(document["result"], json!([format!("héllo {crossing}"), { "n": 7 }]), "{ran}");
        assert_eq!(of_steps(&document, "/attempts/0/fault"), json!([null, null, null]), "{ran}");
        assert!(document["totals"]["tokens"]["output"].as_u64() > Some(0), "{ran}");
    }
}

#[test]
#[ignore = "needs 9Router: run scripts/test-gateway"]
fn a_providers_fault_keeps_its_kind_inside_the_gateways_503() {
    let router = NineRouter::start(|request| match request.model.split('.').next().unwrap() {
        "quota" => Reply::quota(),
        "rate_limit" => Reply::rate_limit(),
        "context_overflow" => Reply::context_overflow(),
        "unknown_model" => Reply::unknown_model(),
        "authentication" => Reply::bad_key(),
        "refused" => Reply::bad_request(),
        _ => Reply::text("An answer that breaks off halfway.").dropped(),
    });
    let kinds = "quota rate_limit context_overflow unknown_model authentication refused cut_stream";
    for (number, crossing) in CROSSINGS.iter().enumerate() {
        for kind in kinds.split(' ') {
            // 9Router cools each model that fails, so each case has its own.
            assert_eq!(router.fault_of(&format!("{crossing}/{kind}.{number}")), kind, "{crossing}");
        }
    }
}

#[test]
#[ignore = "needs 9Router: run scripts/test-gateway"]
fn a_reply_that_ends_early_is_noticed_over_messages() {
    let router = NineRouter::start(|_| Reply::text("An answer that ends halfway.").cut());
    for model in ["anthropic/chat/any", "anthropic/messages/any"] {
        assert_eq!(router.fault_of(model), "cut_stream", "{model}");
    }
}

#[test]
#[ignore = "needs 9Router: run scripts/test-gateway"]
fn a_combo_is_listed_and_falls_back_out_of_sight() {
    let router = NineRouter::start(|request| match request.model.as_str() {
        "busy" => Reply::rate_limit(),
        _ => Reply::text("Done."),
    });
    router.post("combos", &json!({ "name": "pair", "models": ["chat/busy", "chat/fine"] }));
    let listed = router.cli(&["models", "list", "openai/pair", "--json"]).json(0);
    assert_eq!(listed["models"][0]["combo"], true);
    assert_eq!(router.fault_of("openai/pair"), Value::Null);
    assert_eq!(super::asked_models(&router.bed), ["busy", "fine"]);
}
