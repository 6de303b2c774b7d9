//! One source of each provider, requests as their senders make them, and a steady load.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::Value;

use crate::support::*;

pub const SOURCES: &str = r#"
[sources]
gitea = { provider = "gitea", secret = { env = "SECRET" } }
stripe = { provider = "stripe", secret = { env = "SECRET" } }
slack = { provider = "slack", secret = { env = "SECRET" } }
custom = { provider = "custom", secret = { env = "SECRET" } }
token = { provider = "token", secret = { env = "SECRET" } }
open = { provider = "open" }
"#;

pub fn with(mut headers: Headers, name: &'static str, value: &str) -> Headers {
    headers.retain(|(own, _)| *own != name);
    headers.push((name, value.into()));
    headers
}

pub fn keyed(id: &str) -> Headers {
    vec![("Idempotency-Key", id.into())]
}

/// Gitea sends GitHub's headers beside its own.
pub fn gitea_headers(secret: &str, id: &str, signed: &[u8]) -> Headers {
    let own = [
        ("X-Gitea-Event", "push".into()),
        ("X-Gitea-Delivery", id.into()),
        ("X-Gitea-Signature", hmac_hex(secret, &[signed])),
    ];
    [&own[..], &github_headers(secret, "push", id, signed)].concat()
}

pub fn slack_headers(secret: &str, at: i64, body: &[u8]) -> Headers {
    let signature = hmac_hex(secret, &[format!("v0:{at}:").as_bytes(), body]);
    vec![("X-Slack-Request-Timestamp", at.to_string()), ("X-Slack-Signature", format!("v0={signature}"))]
}

pub fn custom_headers(secret: &str, body: &[u8]) -> Headers {
    vec![("X-WebHooker-Signature", format!("sha256={}", hmac_hex(secret, &[body])))]
}

pub fn nonce_headers(secret: &str, at: i64, nonce: &str, body: &[u8]) -> Headers {
    let signature = custom_headers(secret, &[format!("{at}.{nonce}.").as_bytes(), body].concat());
    with(with(signature, "X-WebHooker-Timestamp", &at.to_string()), "X-WebHooker-Nonce", nonce)
}

/// A body in which every provider that reads its id from the body finds this one.
pub fn body_with_id(id: &str) -> Vec<u8> {
    format!(r#"{{"id":"{id}","event_id":"{id}","deliveryId":"{id}","type":"note.made","action":"made"}}"#).into()
}

pub fn headers_of(provider: &str, secret: &str, id: &str, body: &[u8]) -> Headers {
    match provider {
        "github" => github_headers(secret, "push", id, body),
        "gitea" => gitea_headers(secret, id, body),
        "stripe" => stripe_headers(secret, now_seconds(), body),
        "slack" => slack_headers(secret, now_seconds(), body),
        "custom" => custom_headers(secret, body),
        "token" => with(keyed(id), "Authorization", &format!("Bearer {secret}")),
        _ => keyed(id),
    }
}

/// Posts to the source that is named after the provider.
#[track_caller]
pub fn send(gateway: &Gateway, provider: &str, id: &str, body: &[u8]) -> Reply {
    gateway.post(&format!("/webhook/{provider}"), &headers_of(provider, SECRET, id, body), body)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn shown(gateway: &Gateway, id: &str) -> Value {
    gateway.get(&format!("/v1/deliveries/{id}"))
}

#[track_caller]
pub fn metrics(gateway: &Gateway) -> String {
    gateway.api("GET", "/metrics", Value::Null).expect(200).text()
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A GitHub delivery's id, and the id under which it was acknowledged, if it was.
pub type Sent = (String, Option<String>);

/// Keeps eight connections busy while `disturb` runs. It is given a function that waits for more acknowledgements.
pub fn under_load(ingress: SocketAddr, disturb: impl FnOnce(&dyn Fn(usize))) -> Vec<Sent> {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }

    let (is_over, acknowledged) = (AtomicBool::new(false), AtomicUsize::new(0));
    let client = || {
        let mut sent = Vec::new();
        let Ok(mut connection) = Connection::open(ingress) else { return sent };
        while !is_over.load(Ordering::SeqCst) {
            let id = fresh_id();
            let body = body_with_id(&id);
            let headers = github_headers(SECRET, "push", &id, &body);
            let Ok(reply) = connection.request("POST", "/webhook/github", &headers, &body) else {
                sent.push((id, None));
                break;
            };
            assert!(matches!(reply.status, 202 | 503), "{}: {}", reply.status, reply.text());
            acknowledged.fetch_add(usize::from(reply.status == 202), Ordering::SeqCst);
            sent.push((id, reply.header("hookledger-id").map(Into::into)));
        }
        sent
    };
    std::thread::scope(|scope| {
        let (finish, clients) = (Finish(&is_over), [(); 8].map(|()| scope.spawn(client)));
        disturb(&|more| {
            let goal = acknowledged.load(Ordering::SeqCst) + more;
            wait_for("more acknowledgements", || acknowledged.load(Ordering::SeqCst) >= goal);
        });
        drop(finish);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

/// Retries what was not acknowledged, as a sender would, and checks that each id then has exactly one sound delivery.
pub fn assert_each_is_kept_once(gateway: &Gateway, sent: &[Sent]) {
    for (id, _) in sent.iter().filter(|(_, acknowledged)| acknowledged.is_none()) {
        assert!(matches!(send(gateway, "github", id, &body_with_id(id)).status, 200 | 202));
    }
    assert_eq!(gateway.settle()["deliveries"]["processed"], sent.len());
    assert_eq!(gateway.events("DeliveryProcessed").len(), sent.len());
    let stored = gateway.items("/v1/deliveries");
    assert_eq!(stored.len(), sent.len());
    let ids: std::collections::HashMap<_, _> =
        stored.iter().map(|own| (own["external_id"].as_str().unwrap(), own["id"].as_str().unwrap())).collect();
    for (id, acknowledged) in sent {
        let own = ids[id.as_str()];
        assert!(acknowledged.as_ref().is_none_or(|acknowledged| acknowledged == own));
        assert_eq!(gateway.payload(own), body_with_id(id));
    }
}
