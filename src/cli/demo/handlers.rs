//! What the demo's targets post to: `/steady` takes everything, and `/flaky` turns some tries away.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};

/// By the target's `retry`.
const LAST_ATTEMPT: &str = "3";

/// The deliveries that have used up their tries, and so come again only by a replay.
type Failed = Arc<Mutex<HashSet<String>>>;

pub fn start() -> anyhow::Result<SocketAddr> {
    let listener = hookledger_serving::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = listener.local_addr()?;
    // Both read the body, or the connection could be closed on a sender that is still writing.
    let routes = Router::new().route("/steady", post(async |_: Bytes| StatusCode::OK)).route("/flaky", post(flaky));
    tokio::spawn(axum::serve(listener, routes.with_state(Failed::default())).into_future());
    Ok(address)
}

async fn flaky(State(failed): State<Failed>, headers: HeaderMap, _: Bytes) -> StatusCode {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut failed = failed.lock().expect("nothing here panics");
    let is_taken = match (header("hookledger-event"), header("hookledger-attempt")) {
        ("invoice.paid", attempt) => attempt != "1",
        ("invoice.payment_failed", LAST_ATTEMPT) => {
            failed.insert(header("hookledger-id").into());
            false
        }
        ("invoice.payment_failed", _) => failed.contains(header("hookledger-id")),
        _ => true,
    };
    if is_taken { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
