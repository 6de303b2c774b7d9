//! What is left of a person once their payloads have been erased.

use hookledger_schemas::DeliveryId;
use hookledger_schemas::Time;
use hookledger_schemas::event::{Data, ErasureCause, Event, PayloadErased};
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Entry, Part, PartId, Space, Store};
use serde_json::{Value, json};

use crate::forwarding::setup::answer;
use crate::receiving::senders::{SOURCES, files_under, gzip, headers_of, nonce_headers, with};
use crate::support::{Gateway, Handler, SECRET, now_seconds, wait_for};

const EMAIL: &str = "q7vx.kestrel@z9wj.example";

fn open_store(gateway: &Gateway) -> EmbeddedStore {
    EmbeddedStore::open(&gateway.path("hookledger-data/log"), EmbeddedOptions::default()).unwrap().0
}

/// The end of each sealed part of these events, which is its tag and so is like nothing else.
fn ciphertexts(store: &EmbeddedStore, positions: impl IntoIterator<Item = u64>) -> Vec<Vec<u8>> {
    let ids = positions.into_iter().flat_map(|position| [0, 1].map(|slot| PartId { position, slot }));
    let tail = |id| match store.part(id).unwrap() {
        Part::Stored(bytes) => bytes[bytes.len() - 16..].to_vec(),
        other => panic!("{id:?} is {other:?}"),
    };
    ids.map(tail).collect()
}

fn count_on_disk(gateway: &Gateway, wanted: &[Vec<u8>]) -> usize {
    let files = files_under(&gateway.path("hookledger-data")).into_iter().filter(|file| !file.ends_with("reserve"));
    let contents: Vec<_> = files.filter_map(|file| std::fs::read(file).ok()).collect();
    wanted
        .iter()
        .filter(|own| contents.iter().any(|bytes| bytes.windows(own.len()).any(|window| window == *own)))
        .count()
}

/// As every sender, in every field of theirs.
fn plant_as_senders(gateway: &Gateway) {
    let fields = ["id", "type", "action", "deliveryId", "event_id", "note"].map(|name| (name.to_owned(), json!(EMAIL)));
    let mut body = Value::Object(fields.into_iter().collect());
    (body["event"], body["repository"]) = (json!({"type": EMAIL}), json!({"owner": {"login": EMAIL}}));
    let body = body.to_string().into_bytes();
    let everywhere = |mut headers| {
        for name in ["X-GitHub-Event", "User-Agent", "traceparent", "X-Forwarded-For", "Content-Type"] {
            headers = with(headers, name, EMAIL);
        }
        headers
    };
    for provider in ["github", "gitea", "stripe", "slack", "custom", "token", "open"] {
        let headers = match provider {
            "custom" => nonce_headers(SECRET, now_seconds(), EMAIL, &body),
            _ => headers_of(provider, SECRET, EMAIL, &body),
        };
        gateway.post(&format!("/webhook/{provider}?to={EMAIL}"), &everywhere(headers), &body).id();
    }
    let packed = gzip(&body);
    let variant = with(headers_of("github", SECRET, EMAIL, &packed), "Content-Encoding", "gzip");
    gateway.post("/webhook/github", &variant, &packed).expect(200);
    gateway.post(&format!("/webhook/{EMAIL}"), &everywhere(Vec::new()), &body).expect(404);
    gateway.post("/webhook/github", &everywhere(headers_of("github", EMAIL, EMAIL, &body)), &body).expect(401);
}

/// As an operator, in every field that takes free text.
fn plant_as_people(gateway: &Gateway) {
    let (about, target) = (json!({"contains": EMAIL}), "/v1/tenants/default/targets/app");
    for (path, body) in [
        ("/v1/tokens".into(), json!({"name": EMAIL, "role": "auditor"})),
        ("/v1/members".into(), json!({"provider": "github", "subject": 7, "name": EMAIL, "role": "auditor"})),
        (format!("{target}/pause"), json!({"reason": EMAIL})),
        (format!("{target}/resume"), json!({"reason": EMAIL})),
        (format!("{target}/reset"), json!({"reason": EMAIL})),
        ("/v1/replays".into(), json!({"filter": about})),
        ("/v1/replays".into(), json!({"filter": {"external_id": EMAIL, "event_type": EMAIL}})),
    ] {
        let reply = gateway.api("POST", &path, body);
        assert!(reply.status < 300, "{path}: {}", reply.text());
    }
    let hold = gateway.api("POST", "/v1/holds", json!({"filter": about, "reason": EMAIL})).expect(201).json();
    gateway.api("DELETE", &format!("/v1/holds/{}", hold["id"].as_str().unwrap()), Value::Null).expect(204);
}

#[test]
fn an_address_planted_everywhere_is_in_no_export_and_after_erasure_in_no_file() {
    let handler = Handler::start(|_| answer(200, &format!("X-Request-Id: {EMAIL}\r\n"), EMAIL));
    let mut gateway = Gateway::embedded(SOURCES).started();
    gateway.connect("default", "app", json!({"url": format!("{}?for={EMAIL}", handler.url()), "allow_private": true}));
    plant_as_senders(&gateway);
    handler.wait_for(6);
    plant_as_people(&gateway);
    gateway.settle();
    let search = format!("/v1/deliveries?contains={EMAIL}");
    let mut positions: Vec<_> = gateway.items(&search).iter().map(|own| own["position"].as_u64().unwrap()).collect();
    assert_eq!(positions.len(), 7);
    positions.push(gateway.events("DeliveryDuplicated")[0]["position"].as_u64().unwrap());
    gateway.stop();
    let sealed = ciphertexts(&open_store(&gateway), positions);
    assert_eq!(count_on_disk(&gateway, &sealed), 16);

    gateway.start();
    let order = json!({"filter": {"contains": EMAIL}, "reason": EMAIL});
    let id = gateway.api("POST", "/v1/erasures", order).json()["id"].as_str().unwrap().to_owned();
    assert_eq!(gateway.once(&format!("/v1/erasures/{id}"), "/state", "finished")["erased"], 7);
    gateway.kill();
    assert_eq!(count_on_disk(&gateway, &sealed), 0);

    let export = gateway.command(&["export", "--data", "hookledger-data"]).output().unwrap();
    let export = String::from_utf8(export.stdout).unwrap();
    assert!(export.contains("ErasureFinished") && !export.contains("kestrel"), "{export}");
    assert_eq!(count_on_disk(&gateway, &[b"kestrel".to_vec()]), 0);
    assert!(gateway.command(&["verify"]).status().unwrap().success());
    gateway.start();
    assert!(gateway.items(&search).is_empty());
    assert!(!Value::from(gateway.items("/v1/deliveries")).to_string().contains("kestrel"));
}

#[test]
fn an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let mut gateway = Gateway::embedded("").started();
    let id = gateway.deliver("github", "push", "{}");
    gateway.settled(&id);
    gateway.stop();
    let (store, delivery) = (open_store(&gateway), id.parse::<DeliveryId>().unwrap());
    let (sealed, head) = (ciphertexts(&store, [delivery.position()]), store.head().unwrap());
    let erased =
        PayloadErased { delivery, cause: ErasureCause::Request, variants: Vec::new(), erasure: None, sealed: None };
    let (at, data) = (Time(now_seconds() as u64 * 1000), Data::PayloadErased(erased));
    let line =
        Event { position: head + 1, at, tenant: Some("default".into()), by: "token:admin".into(), data }.to_line();
    store.append(head, &[Entry { line, parts: Vec::new() }], Space::Ordinary).unwrap();
    drop(store);
    assert_eq!(count_on_disk(&gateway, &sealed), 2);

    gateway.start();
    gateway.api("GET", &format!("/v1/deliveries/{id}/payload"), Value::Null).expect(410);
    wait_for("the bytes to be destroyed", || !gateway.events("PayloadsDestroyed").is_empty());
    assert_eq!(count_on_disk(&gateway, &sealed), 0);
}
