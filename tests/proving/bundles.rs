//! Evidence bundles.

use base64::prelude::*;
use serde_json::{Value, json};

use super::setup::*;
use crate::cli::process::Process;
use crate::support::*;

/// Checks the bundle, and gives its items with their events parsed.
#[track_caller]
fn verified(gateway: &Gateway, bundle: &Process) -> Vec<Value> {
    save(gateway, "bundle", bundle.bytes());
    let report = verify(gateway, "--bundle bundle --json", 0).json();
    let lines = bundle.out();
    let items = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter_map(|mut item| {
        item["event"] = serde_json::from_str(item["event"].as_str()?).unwrap();
        Some(item)
    });
    let items: Vec<_> = items.collect();
    assert_eq!(report["events"], items.len());
    items
}

fn events(items: &[Value]) -> Vec<Value> {
    items.iter().map(|item| item["event"].clone()).collect()
}

fn bodies(items: &[Value]) -> Vec<String> {
    let bodies = items.iter().filter_map(|item| item["payload"]["body"].as_str());
    bodies.map(|body| String::from_utf8(BASE64_STANDARD.decode(body).unwrap()).unwrap()).collect()
}

#[test]
fn a_tenants_bundle_has_all_its_events_and_nothing_of_another() {
    let gateway = Gateway::running("");
    let mut foreign = vec!["rival".to_owned()];
    for tenant in ["acme", "rival"] {
        gateway.add_tenant(tenant, json!({}));
        gateway
            .put(&format!("/v1/sources/{tenant}"), json!({"provider": "auto", "secret": "replaced-at-once-by-this"}));
        gateway.add_tenant(tenant, json!({}));
    }
    // More than one page, and more than one piece.
    let body =
        |tenant: &str, number: usize| json!({"of": tenant, "number": number, "fill": "x".repeat(4000)}).to_string();
    for number in 0..270 {
        gateway.deliver("acme", "push", &body("acme", number));
        foreign.extend((number % 30 == 0).then(|| gateway.deliver("rival", "push", &body("rival", number))));
    }
    gateway.settle();
    // These are about both tenants.
    gateway.first_event("NotesErased");
    gateway.get("/v1/deliveries?contains=number");
    let owner = gateway.token_for("acme", "owner");
    let (expected, reads) = (gateway.items("/v1/events?tenant=acme"), gateway.events("PayloadRead").len());

    let as_owner = |arguments: &[&str], status| {
        Process::start(gateway.command(arguments).env("HOOKLEDGER_ADMIN_TOKEN", &owner)).ends_with(status)
    };
    let plain = verified(&gateway, &as_owner(&["bundle", "--tenant", "ACME"], 0));
    assert_eq!(
        (events(&plain), bodies(&plain), gateway.events("PayloadRead").len()),
        (expected.clone(), vec![], reads)
    );
    let bundle = as_owner(&["bundle", "--tenant", "acme", "--payloads"], 0);
    let items = verified(&gateway, &bundle);
    assert_eq!(events(&items), expected);
    assert_eq!(bodies(&items), (0..270).map(|number| body("acme", number)).collect::<Vec<_>>());
    let decoded = Value::from(items).to_string();
    assert!(!foreign.iter().any(|text| decoded.contains(&format!("\"{text}"))));
    let [read] = &gateway.events("PayloadRead")[reads..] else { panic!("one request is one read") };
    assert_eq!(
        (&read["tenant"], &read["data"]),
        (&json!("acme"), &json!({"delivery": null, "count": 270, "purpose": "bundle"}))
    );

    assert_eq!(verified(&gateway, &as_owner(&["bundle", "--source", "rival"], 0)), Vec::<Value>::new());
    as_owner(&["bundle", "--tenant", "rival"], 1);
    let whole = bundle.out();
    save(&gateway, "bundle", &whole[..whole.len() / 2]);
    verify(&gateway, "--bundle bundle", 1).says("cut off");
}

#[test]
fn a_filters_bundle_has_each_deliverys_history_with_variants_and_erasures() {
    let gateway = Gateway::running(STRIPE);
    let (kept, erased) = (deliver_with_variant(&gateway), gateway.deliver("github", "star", r#"{"by":"ada"}"#));
    gateway.push();
    let before = gateway.settle()["head"].as_u64().unwrap();
    let history = |id: &str| gateway.items(&format!("/v1/deliveries/{id}/events"));
    let bundle = |arguments: &str| verified(&gateway, &command(&gateway, &format!("bundle {arguments}"), 0));

    let items = bundle("--source stripe --payloads");
    assert_eq!(events(&items), history(&kept));
    assert_eq!(bodies(&items).iter().map(|body| &body[body.len() - 2..]).collect::<Vec<_>>(), ["0}", "1}"]);
    let items = bundle("--contains ADA");
    assert_eq!((events(&items), bodies(&items), gateway.events("PayloadRead").len()), (history(&erased), vec![], 2));

    erase(&gateway, &erased);
    let items = bundle("--event star --payloads");
    assert_eq!((events(&items), &items[0]["payload"]), (history(&erased), &json!({"state": "erased"})));
    assert_eq!(events(&bundle(&format!("--event star --as-of {before}"))), history(&erased)[..2]);

    command(&gateway, "bundle", 2).says("give --tenant or a filter");
    command(&gateway, "bundle --tenant misspelt", 1).says("tenant");
    for query in ["", "payloads=true", "tenant=default&payloads=please", "tenat=default"] {
        gateway.api("GET", &format!("/v1/bundle?{query}"), Value::Null).expect(422);
    }
}

#[test]
fn a_delivery_that_was_ignored_at_first_is_whole_in_its_tenants_bundle_which_outlasts_the_tenant() {
    let gateway = Gateway::running("");
    gateway.put("/v1/sources/app", json!({"provider": "github", "shared": true, "secret": SECRET}));
    let [own, _] = [7, 8].map(|id| gateway.deliver("app", "push", &json!({"installation": {"id": id}}).to_string()));
    gateway.put("/v1/tenants/acme", json!({"installations": [7]}));
    for _ in 0..2 {
        gateway.replay(&own, Value::Null).expect(202);
        gateway.settled(&own);
    }
    let history = gateway.items(&format!("/v1/deliveries/{own}/events"));
    gateway.api("DELETE", "/v1/tenants/acme", Value::Null).expect(204);

    let items = verified(&gateway, &command(&gateway, "bundle --tenant acme --payloads", 0));
    let mut about_deliveries: Vec<_> =
        events(&items).into_iter().filter(|own| own["data"]["delivery"].is_string()).collect();
    about_deliveries.sort_by_key(|event| event["position"].as_u64());
    assert_eq!(about_deliveries, history);
    assert_eq!(bodies(&items), [r#"{"installation":{"id":7}}"#]);
}

#[test]
fn a_payload_that_only_the_store_calls_erased_is_damaged() {
    let mut gateway = Gateway::embedded("").started();
    gateway.deliver("github", "push", r#"{"by":"ada"}"#);
    gateway.settle();
    gateway.stop();
    let mut forged = Contents::of(&gateway);
    let index = forged.find("DeliveryReceived", 0);
    forged.entries[index].parts.iter_mut().for_each(Vec::clear);
    forged.plant(&gateway);
    gateway.start();
    for selection in ["--tenant default", "--contains ada"] {
        save(&gateway, "bundle", command(&gateway, &format!("bundle {selection} --payloads"), 0).bytes());
        verify(&gateway, "--bundle bundle", 1).says(&format!("at position {}: payloads that", index + 1));
    }
}

#[test]
fn a_search_bundles_what_it_cannot_read() {
    let gateway = Gateway::running("[sources.open]\nprovider = 'open'");
    let post = |encoding: &str, body: &[u8]| {
        gateway.post("/webhook/open", &[("Content-Encoding", encoding.into())], body).expect(202).id()
    };
    let expected = [post("identity", b"ada"), post("br", b"\x8b\x03\x80\xff"), post("identity", b"ada too")];
    post("identity", b"bob");
    let items = verified(&gateway, &command(&gateway, "bundle --contains ada", 0));
    let received = events(&items).into_iter().filter(|event| event["type"] == "DeliveryReceived");
    assert_eq!(received.map(|event| event["data"]["delivery"].clone()).collect::<Vec<_>>(), expected);
}
