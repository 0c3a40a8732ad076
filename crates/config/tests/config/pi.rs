use std::fs;
use std::pin::pin;
use std::sync::Arc;

use muleteer_core::{Auth, FaultKind, Thinking};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::Home;

const MODELS: &str = ".pi/agent/models.json";

fn with_key(key: &str) -> Home {
    let provider = json!({ "baseUrl": "https://gw.example", "api": "anthropic-messages", "apiKey": key, "models": [{ "id": "m" }] });
    Home::new(&[("GW", "value")])
        .with(MODELS, json!({ "providers": { "gw": provider } }).to_string())
}

#[test]
fn every_form_of_key_is_read() {
    let forms = [
        ("sk-literal", "sk-literal"),
        ("$GW", "value"),
        ("${GW}", "value"),
        ("GW", "value"),
        ("a-${GW}_$GW.z", "a-value_value.z"),
        ("$$GW$!$ ${1} ${é$", "$GW!$ ${1} ${é$"),
        ("!echo \"from $GW\"", "from value"),
    ];
    for (form, key) in forms {
        let model = with_key(form).catalog().unwrap().model("gw/m").unwrap();
        assert_eq!(model.credential.as_ref().unwrap().key.expose_secret(), key);
    }
}

#[test]
fn an_unavailable_key_says_why() {
    let forms = [
        ("$ABSENT", "ABSENT is not set"),
        ("!echo hush; exit 3", "its command failed: exit status: 3"),
        ("!true", "what its command printed is blank"),
        (
            "!echo hush; echo more",
            "what its command printed holds a line break or a control character",
        ),
    ];
    for (form, why) in forms {
        let fault = with_key(form).catalog().unwrap().model("gw/m").unwrap_err();
        assert_eq!(
            (fault.kind, fault.message),
            (FaultKind::Authentication, format!("provider `gw` has no key: {why}"))
        );
    }
}

#[test]
fn a_key_command_runs_once_and_only_when_needed() {
    let home = with_key("!echo ran >> ~/log; echo printed-key");
    home.catalog().unwrap().simulated("http://127.0.0.1:9").model("gw/m").unwrap();
    let catalog = home.catalog().unwrap();
    catalog.check("gw/m").unwrap();
    assert!(catalog.secrets().is_empty() && !home.path("log").exists());

    catalog.model("gw/m").unwrap();
    catalog.model("gw/other").unwrap();
    assert_eq!(fs::read_to_string(home.path("log")).unwrap(), "ran\n");
    assert_eq!(catalog.secrets()[0].expose_secret(), "printed-key");
}

#[tokio::test]
async fn a_slow_key_command_does_not_hold_up_other_tasks() {
    let home = with_key("!until [ -e ~/go ]; do sleep 0.01; done; echo printed-key");
    let catalog = Arc::new(home.catalog().unwrap());
    let mut loading = pin!(catalog.load_model("gw/m"));
    assert!(futures::poll!(&mut loading).is_pending());

    fs::write(home.path("go"), "").unwrap();
    let model = loading.await.unwrap();
    assert_eq!(model.credential.as_ref().unwrap().key.expose_secret(), "printed-key");
}

#[test]
fn pis_file_works_unchanged() {
    let file = r#"{ "$schema": "https://pi.dev/schemas/models.schema.json", // A comment.
      "providers": {
        "zeta": { "baseUrl": "https://z.example", "api": "google-generative-ai", "models": [{ "id": "g" }] },
        "omega": { "baseUrl": "https://o.example", "api": "anthropic-messages", "apiKey": "k", "authHeader": true,
          "models": [
            { "id": "y", "reasoning": true, "thinkingLevelMap": { "off": null, "minimal": null, "max": "max" },
              "input": ["text", "image"], "cost": { "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0 } },
            { "id": "x", "cost": { "input": 0, "output": 0 } },
          ],
          "modelOverrides": { "y": { "contextWindow": 5000 } } },
        "alpha": { "baseUrl": "https://a.example", "api": "openai-completions", "models": [{ "id": "a" }] },
      } }"#;
    let home = Home::new(&[]).with(MODELS, file);
    let catalog = home.catalog().unwrap();
    assert_eq!(catalog.detected().unwrap().model, "omega/y");
    assert!(catalog.check("zeta/g").unwrap_err().message.contains("google-generative-ai"));

    let (y, x) = (catalog.model("omega/y").unwrap(), catalog.model("omega/x").unwrap());
    assert_eq!(
        y.thinking_levels,
        Some(vec![Thinking::Low, Thinking::Medium, Thinking::High, Thinking::Max])
    );
    assert_eq!((y.images, y.context_window, y.price.unwrap().output), (true, Some(5000), 15.0));
    assert_eq!(y.credential.as_ref().unwrap().auth, Auth::Bearer);
    assert_eq!((x.images, x.price, &x.thinking_levels), (false, None, &Some(vec![])));

    let home = home
        .with(".pi/agent/settings.json", r#"{ "defaultProvider": "alpha", "defaultModel": "a" }"#);
    assert_eq!(home.catalog().unwrap().detected().unwrap().model, "alpha/a");
}

#[test]
fn a_well_known_name_can_be_pointed_at_a_gateway() {
    let file = r#"{ "providers": { "openai":
        { "baseUrl": "https://gw.example", "apiKey": "$OPENAI_API_KEY", "models": [{ "id": "m" }] } } }"#;
    let catalog = Home::new(&[("OPENAI_API_KEY", "k")]).with(MODELS, file).catalog().unwrap();
    let model = catalog.model(&catalog.detected().unwrap().model).unwrap();
    assert_eq!((model.id.as_str(), model.base_url.as_str()), ("m", "https://gw.example"));
}

#[test]
fn a_broken_file_fails_only_what_needs_it() {
    let broken = "{ \"providers\":\n{ \"gw\": \"sk-hush\" } }";
    let catalog = Home::new(&[("OPENAI_API_KEY", "k")]).with(MODELS, broken).catalog().unwrap();
    assert!(catalog.detected().is_ok());
    assert!(catalog.check("gw/m").unwrap_err().hint.unwrap().contains("models.json:2:"));

    let fault = Home::new(&[]).with(MODELS, broken).catalog().unwrap().detected().unwrap_err();
    assert!(fault.message.contains("models.json:2:") && !format!("{fault:?}").contains("hush"));
}
