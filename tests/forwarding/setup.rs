//! Shorthand for configuring a gateway through its API, and for handlers that a test steers.

use std::path::Path;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::{Gateway, Handler, Reaction, Reply, SECRET, Seen, fresh_id, github_headers, wait_for_some};

pub const NO_BODY: Value = Value::Null;
/// The target that `Gateway::sending_to` makes.
pub const APP: &str = "/v1/tenants/default/targets/app";
pub const SIGNING_KEY: &str = "a key of thirty-two plain bytes!";
pub const SIGNING_SECRET: &str = "whsec_YSBrZXkgb2YgdGhpcnR5LXR3byBwbGFpbiBieXRlcyE=";

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A target's settings, for a handler on loopback.
pub fn aimed_at(handler: &Handler, settings: Value) -> Value {
    merged(json!({"url": handler.url(), "allow_private": true}), settings)
}

pub fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Value {
    rows.into_iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

pub fn ids(seen: &[Seen]) -> Vec<String> {
    seen.iter().map(|request| request.header("webhook-id").unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} of {actual}");
    }
}

pub fn answer(status: u16, headers: &str, body: &str) -> Reaction {
    let length = body.len();
    Reaction::Raw(format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    ))
}

/// A loopback port that is ours, and that refuses connections until a server of ours listens on it.
pub fn reserved_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// The status that a handler answers with.
#[derive(Clone)]
pub struct Dial(Arc<AtomicU16>);

impl Dial {
    pub fn handler(status: u16) -> (Handler, Self) {
        let dial = Self(Arc::new(status.into()));
        let read = dial.clone();
        (Handler::start(move |_| Reaction::Status(read.0.load(Ordering::SeqCst))), dial)
    }

    pub fn set(&self, status: u16) {
        self.0.store(status, Ordering::SeqCst);
    }
}

/// Keeps a handler from answering until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn handler() -> (Handler, Self) {
        let gate = Self::default();
        let own = gate.clone();
        (Handler::start(move |_| own.pass()), gate)
    }

    pub fn pass(&self) -> Reaction {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |is_open| !*is_open));
        Reaction::Status(200)
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }
}

impl Gateway {
    /// Running, with everything of the tenant `default` routed to the target `app`.
    #[track_caller]
    pub fn sending_to(target: Value) -> Self {
        let gateway = Self::running("");
        gateway.connect("default", "app", target);
        gateway
    }

    /// A target, and a route of the same name that sends it everything.
    #[track_caller]
    pub fn connect(&self, tenant: &str, name: &str, target: Value) {
        self.connect_by(tenant, name, target, json!({}));
    }

    #[track_caller]
    pub fn connect_by(&self, tenant: &str, name: &str, target: Value, route: Value) {
        self.put(&format!("/v1/tenants/{tenant}/targets/{name}"), target);
        self.put(&format!("/v1/tenants/{tenant}/routes/{name}"), merged(json!({"targets": name}), route));
    }

    /// A tenant whose own endpoint has the secret that `deliver` signs with.
    #[track_caller]
    pub fn add_tenant(&self, id: &str, settings: Value) {
        self.put(&format!("/v1/tenants/{id}"), settings);
        self.put(&format!("/v1/sources/{id}"), json!({"provider": "auto", "secret": SECRET}));
    }

    /// The token's id, and the token.
    #[track_caller]
    pub fn issue(&self, request: Value) -> (String, String) {
        let issued = self.api("POST", "/v1/tokens", merged(json!({"name": "test"}), request)).expect(201).json();
        ["id", "token"].map(|name| issued[name].as_str().unwrap().to_owned()).into()
    }

    #[track_caller]
    pub fn token_for(&self, tenant: &str, role: &str) -> String {
        self.issue(json!({"tenant": tenant, "role": role})).1
    }

    #[track_caller]
    pub fn act(&self, object: &str, verb: &str, body: Value) -> Value {
        let reply = self.api("POST", &format!("{object}/{verb}"), body);
        assert!(matches!(reply.status, 200 | 202), "{}", reply.text());
        reply.json()
    }

    #[track_caller]
    pub fn push(&self) -> String {
        self.deliver("github", "push", "{}")
    }

    #[track_caller]
    pub fn push_many(&self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.push()).collect()
    }

    pub fn post_signed(&self, source: &str, secret: &str, id: Option<&str>, body: &str) -> Reply {
        let headers = github_headers(secret, "push", &id.map_or_else(fresh_id, Into::into), body.as_bytes());
        self.post(&format!("/webhook/{source}"), &headers, body.as_bytes())
    }

    #[track_caller]
    pub fn delivery(&self, id: &str) -> Value {
        self.get(&format!("/v1/deliveries/{id}"))
    }

    pub fn replay(&self, id: &str, body: Value) -> Reply {
        self.api("POST", &format!("/v1/deliveries/{id}/replay"), body)
    }

    /// What `path` gives, once it has `expected` at `pointer`.
    #[track_caller]
    pub fn once(&self, path: &str, pointer: &str, expected: impl Into<Value>) -> Value {
        let expected = expected.into();
        let find = || Some(self.get(path)).filter(|found| found.pointer(pointer) == Some(&expected));
        wait_for_some(&format!("{pointer} of {path} to be {expected}"), find)
    }

    #[track_caller]
    pub fn first_event(&self, kind: &str) -> Value {
        wait_for_some(kind, || self.events(kind).into_iter().next())
    }

    /// The record of each try of a delivery.
    #[track_caller]
    pub fn tries(&self, id: &str) -> Vec<Value> {
        let events = self.items(&format!("/v1/deliveries/{id}/events"));
        events.iter().filter(|event| event["type"] == "SendTried").map(|event| event["data"].clone()).collect()
    }

    /// Neither in the log's events nor in any file, the process's own log included.
    #[track_caller]
    pub fn assert_nowhere(&self, text: &str) {
        fn search(path: &Path, text: &str) {
            match std::fs::read_dir(path) {
                Ok(entries) => entries.flatten().for_each(|entry| search(&entry.path(), text)),
                Err(_) => {
                    let bytes = std::fs::read(path).unwrap_or_default();
                    assert!(!String::from_utf8_lossy(&bytes).contains(text), "{} holds {text}", path.display());
                }
            }
        }

        assert!(!Value::from(self.items("/v1/events")).to_string().contains(text), "an event holds {text}");
        search(&self.path(""), text);
    }
}
