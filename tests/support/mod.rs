//! What the tests share: a gateway in a folder of its own, a plain HTTP client and a handler to forward to.

mod clock;
mod database;
mod gateway;
mod handler;
mod http;
mod kurrentdb;

use std::time::{Duration, Instant};

pub use database::{Database, Log, SHARED_DATABASE, start_database};
pub use gateway::{ADMIN_TOKEN, Gateway, SECRET};
pub use handler::{Handler, Reaction, Seen};
use hmac::{Hmac, KeyInit, Mac};
pub use http::{Connection, Reply};

/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

pub type Headers = Vec<(&'static str, String)>;

#[track_caller]
pub fn wait_for_some<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for_some(what, || holds().then_some(()));
}

pub fn hmac_hex(secret: &str, pieces: &[&[u8]]) -> String {
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    pieces.iter().for_each(|piece| mac.update(piece));
    hex::encode(mac.finalize().into_bytes())
}

pub fn fresh_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn now_seconds() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn github_headers(secret: &str, event: &str, id: &str, body: &[u8]) -> Headers {
    vec![
        ("Content-Type", "application/json".into()),
        ("X-GitHub-Event", event.into()),
        ("X-GitHub-Delivery", id.into()),
        ("X-Hub-Signature-256", format!("sha256={}", hmac_hex(secret, &[body]))),
    ]
}

pub fn stripe_headers(secret: &str, at: i64, body: &[u8]) -> Headers {
    let signature = hmac_hex(secret, &[format!("{at}.").as_bytes(), body]);
    vec![("Content-Type", "application/json".into()), ("Stripe-Signature", format!("t={at},v1={signature}"))]
}
