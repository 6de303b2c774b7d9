//! `diagnose` and each provider's own SDK judge the same requests. Run `npm install` in `sdk/` first.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::support::{Gateway, Handler, now_seconds};

/// Those in `sdk/verifiers.js` that `send` can sign for.
const SYMMETRIC: &str = "box chargebee clerk coinbase-commerce easypost github gocardless line linear mux notion \
    openai paddle polar razorpay replicate resend sanity shopify slack standard-webhooks stripe svix twilio \
    webflow workos";
const ASYMMETRIC: [&str; 2] = ["discord", "sendgrid"];
/// It only presents its secret.
const UNSIGNED: &str = "chargebee";

/// Base64, so that it suits a provider that decodes it and shows up one that wrongly does or does not.
fn secret(provider: &str, phrase: &str) -> String {
    format!("{}{}", if provider == UNSIGNED { "user:" } else { "whsec_" }, BASE64_STANDARD.encode(phrase))
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(format!("{}/tests/providers/sdk/{script}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// What `send` posts as this provider, in the form that `diagnose` takes.
fn sent_as(gateway: &Gateway, provider: &str, more: &[&str]) -> Value {
    let (handler, secret) = (Handler::accepting(), secret(provider, "the secret of this test!"));
    let (url, started) = (format!("{}?a=b", handler.url()), now_seconds());
    run(gateway
        .command(&["send", &url, "--provider", provider, "--secret", &secret])
        .args(more)
        .env_remove("HOOKLEDGER_INGRESS"));
    let seen = handler.wait_for(1).remove(0);
    let headers: Map<_, _> = seen.headers.into_iter().map(|(name, value)| (name, value.into())).collect();
    json!({
        "provider": provider,
        "secret": secret,
        "method": seen.method,
        "url": format!("http://{}{}", handler.address, seen.path),
        "headers": headers,
        "body_base64": BASE64_STANDARD.encode(seen.body),
        // Paddle's SDK allows five seconds, which a loaded machine may take to send.
        "now": if provider == "paddle" { started } else { now_seconds() },
    })
}

fn with(request: &Value, field: &str, value: &str) -> Value {
    let mut request = request.clone();
    request[field] = value.into();
    request
}

/// The body stays well formed, so that only the signature can be why it is refused.
fn with_one_more_field(request: &Value) -> Value {
    let body = String::from_utf8(BASE64_STANDARD.decode(request["body_base64"].as_str().unwrap()).unwrap()).unwrap();
    let body = if body.contains('{') { body.replacen('{', r#"{"more":1,"#, 1) } else { body + "&more=1" };
    with(request, "body_base64", &BASE64_STANDARD.encode(body))
}

fn asymmetric_requests() -> Vec<Value> {
    serde_json::from_slice(&run(&mut node("asymmetric.js"))).unwrap()
}

/// Messages signed with a key of our own, in both of SNS's versions, and each with another text.
fn sns_cases() -> impl Iterator<Item = (Value, bool)> {
    let read = |name| fs::read_to_string(format!("{}/providers/tests/sns/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    ["notification.json", "notification_v2.json", "confirmation.json"].into_iter().flat_map(move |name| {
        let genuine: Value = serde_json::from_str(&read(name)).unwrap();
        [(with(&genuine, "Message", "another"), false), (genuine, true)].map(|(message, passes)| {
            let request = json!({
                "provider": "sns",
                "secret": read("certificate.pem"),
                "topic": message["TopicArn"],
                "body_base64": BASE64_STANDARD.encode(message.to_string()),
                "now": message["Timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second(),
            });
            (request, passes)
        })
    })
}

/// Each request, and whether it should pass.
fn cases(gateway: &Gateway) -> Vec<(Value, bool)> {
    let symmetric =
        SYMMETRIC.split(' ').map(|name| (sent_as(gateway, name, &[]), secret(name, "the secret of other test")));
    let other_keys = asymmetric_requests().into_iter().map(|other| other["secret"].as_str().unwrap().to_owned());
    let asymmetric: Vec<_> = asymmetric_requests().into_iter().zip(other_keys).collect();
    assert_eq!(asymmetric.iter().map(|(request, _)| &request["provider"]).collect::<Vec<_>>(), ASYMMETRIC);
    let by_polars_other_key = (
        with(&sent_as(gateway, "standard-webhooks", &["--event", "order.created"]), "provider", "polar"),
        secret("polar", "yet another secret"),
    );

    let all = symmetric.chain(asymmetric).chain([by_polars_other_key]);
    all.flat_map(|(genuine, other_secret)| {
        let changed = (with_one_more_field(&genuine), genuine["provider"] == UNSIGNED);
        [changed, (with(&genuine, "secret", &other_secret), false), (genuine, true)]
    })
    .chain(sns_cases())
    .collect()
}

#[test]
#[ignore = "needs Node and the SDKs"]
fn each_sdk_and_diagnose_accept_the_genuine_and_refuse_another_body_or_secret() {
    let gateway = Gateway::new("");
    let (requests, expected): (Vec<_>, Vec<_>) = cases(&gateway).into_iter().unzip();
    let file = gateway.path("requests.json");
    fs::write(&file, json!(requests).to_string()).unwrap();
    let by_sdks: Vec<Value> = serde_json::from_slice(&run(node("judge.js").stdin(File::open(&file).unwrap()))).unwrap();
    assert_eq!(by_sdks.len(), requests.len());

    let mut disagreements = Vec::new();
    for ((request, expected), by_sdk) in requests.iter().zip(expected).zip(by_sdks) {
        fs::write(&file, request.to_string()).unwrap();
        let output = gateway.command(&["diagnose", "requests.json", "--json"]).output().unwrap();
        let ours: Value = serde_json::from_slice(&output.stdout).unwrap();
        if ours["valid"] != expected || (by_sdk == true) != expected {
            disagreements.push(format!("expected {expected}; the SDK: {by_sdk}; diagnose: {ours}\n{request}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
}

#[test]
#[ignore = "needs ../shared"]
fn no_row_claims_evidence_that_no_test_shows() {
    let recorded = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/vectors.json")).unwrap();
    let recorded: Vec<Value> = serde_json::from_slice(&recorded).unwrap();
    let recorded = recorded.iter().map(|vector| vector["provider"].as_str().unwrap());
    let published = super::formats::PUBLISHED.map(|(provider, ..)| provider);
    let shown: BTreeSet<_> =
        SYMMETRIC.split(' ').chain(ASYMMETRIC).chain(["sns"]).chain(published).chain(recorded).collect();

    let rows: Vec<Value> =
        serde_json::from_slice(&run(&mut Gateway::new("").command(&["providers", "--json"]))).unwrap();
    let claiming = rows.iter().filter(|row| row["evidence"] == "sdk" || row["evidence"] == "vector");
    let claiming: BTreeSet<_> = claiming.map(|row| row["name"].as_str().unwrap()).collect();
    assert!(claiming.len() >= 25, "{claiming:?}");
    assert_eq!(claiming.difference(&shown).collect::<Vec<_>>(), Vec::<&&str>::new());
}
