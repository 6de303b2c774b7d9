//! Every symmetric row through the real program: `send`, storing, and `sign_as = "provider"`.

use hookledger_providers::{Provider, Request, Secret, Settings, Trust, Verdict, all, find};
use serde_json::json;

use super::signing::*;
use crate::cli::process::run;
use crate::support::*;

const HANDLERS_KEY: &str = "ffeeddccbbaa99887766554433221100";
const HMAC: [(&str, &str); 3] =
    [("header", "X-Proof"), ("signed_text", "{header:X-Id}{url}{body}"), ("id_header", "X-Id")];

fn settings_of(provider: &Provider) -> &'static [(&'static str, &'static str)] {
    if provider.name == "hmac" { &HMAC } else { &[] }
}

fn forwarding_to(handler: &Handler) -> String {
    let target = format!(
        "url = '{}?to=a%40b'\nallow_private = true\nsign_as = 'provider'\nsecret = '{HANDLERS_KEY}'",
        handler.url()
    );
    format!("[targets.app]\n{target}\n[routes.all]\ntargets = ['app']\n")
}

#[test]
fn every_provider_is_sent_stored_without_its_proof_and_signed_again() {
    let providers: Vec<_> =
        all().iter().filter(|provider| provider.takes_secret() && !provider.is_asymmetric()).collect();
    let declare = |provider: &&Provider| {
        let more: String = settings_of(provider).iter().map(|(name, value)| format!("{name} = '{value}'\n")).collect();
        source(provider.name, provider.name, &more)
    };
    let handler = Handler::accepting();
    let sources: String = providers.iter().map(declare).collect();
    let mut gateway =
        Gateway::running(&format!("public_url = 'https://h.example/in/'\n{sources}{}", forwarding_to(&handler)));
    gateway.env.insert("HOOKLEDGER_INGRESS".into(), gateway.ingress.to_string());

    for (index, provider) in providers.iter().enumerate() {
        let delivery =
            gateway.settled(run(&gateway, &["send", provider.name, "--json"], 0).json()["id"].as_str().unwrap());
        let (trust, _) = provider.trust_and_detail();
        assert_eq!(
            [&delivery["trust_mode"], &delivery["verified"]],
            [&json!(trust.word()), &json!(trust == Trust::Signed)]
        );
        assert!(!delivery.to_string().contains(KEY), "{delivery}");
        let options = provider.options(settings_of(provider).iter().copied()).unwrap();
        for name in hookledger_providers::spell_places(provider.proof(&options)) {
            let stored = &delivery["headers"][name.to_lowercase()];
            assert!(stored.is_null() || stored == "«redacted»", "{delivery}");
        }

        let seen = &handler.wait_for(index + 1)[index];
        let headers =
            seen.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let url = format!("http://{}{}", handler.address, seen.path);
        let request = Request { method: &http::Method::POST, url: &url, headers: &headers, body: &seen.body };
        let settings = Settings { secrets: &[Secret::new(HANDLERS_KEY)], options, ..Settings::default() };
        if trust == Trust::Signed {
            let Ok(Verdict::Delivery(verified)) = provider.verify(&request, &settings, now_seconds()) else {
                panic!("a handler for {provider:?} would refuse {:?}", seen.headers)
            };
            assert_eq!(json!(verified.event_type), delivery["event_type"], "{provider:?}");
        } else {
            let settings = Settings { options: Default::default(), ..settings };
            assert!(
                find("standard-webhooks").unwrap().verify(&request, &settings, now_seconds()).is_ok(),
                "{provider:?}"
            );
            assert!(!format!("{:?}", seen.headers).contains(KEY), "{provider:?}");
        }
    }
    run(&gateway, &["send", "github", "--provider", "discord"], 1).says("only the provider has the private key");
}

#[test]
fn twilios_hash_goes_into_the_targets_url_and_a_secret_that_is_no_key_fails_visibly() {
    let handler = Handler::accepting();
    let sources = source("twilio", "twilio", "") + &source("adyen", "adyen", "");
    let gateway = Gateway::running(&(sources + &forwarding_to(&handler).replace(HANDLERS_KEY, "not hex")));
    post(&gateway, "twilio", &signed("twilio", KEY, "http://test/webhook/twilio", Some("{}")), &[]).expect(200);
    assert!(handler.wait_for(1)[0].path.contains("?to=a%40b&bodySHA256=44136fa3"));
    let id = post(&gateway, "adyen", &signed("adyen", KEY, "", None), &[]).id();
    assert!(gateway.settled(&id).to_string().contains("cannot_sign"));
}

#[test]
fn only_the_providers_in_use_have_an_actor() {
    let mut gateway = gateway_for(&["stripe"]);
    gateway.put("/v1/sources/made", json!({"provider": "zoom", "secret": KEY}));
    for _ in 0..2 {
        wait_for("the verifiers", || {
            let actors = gateway.items("/v1/actors");
            let names = actors.iter().filter_map(|actor| actor["name"].as_str()?.strip_prefix("verifier."));
            names.eq(["github", "stripe", "zoom"])
        });
        gateway.start();
    }
}
