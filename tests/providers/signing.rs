//! Sources and signed requests for any provider.

use hookledger_providers::{Message, Options, Secret, Settings, find};

use crate::support::*;

/// Text, hex and base64 at once, so that it suits any provider.
pub const KEY: &str = "00112233445566778899aabbccddeeff";

pub fn source(name: &str, provider: &str, more: &str) -> String {
    format!("[sources.{name}]\nprovider = '{provider}'\nsecret = '{KEY}'\n{more}\n")
}

/// A gateway with a source named for each of these providers.
pub fn gateway_for(providers: &[&str]) -> Gateway {
    Gateway::running(&providers.iter().map(|name| source(name, name, "")).collect::<String>())
}

/// Signed by the provider's row, for this URL.
pub fn signed(provider: &str, secret: &str, url: &str, body: Option<&str>) -> Message {
    let provider = find(provider).unwrap();
    let sample = provider.sample(&Options::default(), None, &fresh_id(), body.map(Into::into));
    let mut message = Message { url: url.into(), ..sample };
    let settings = Settings { secrets: &[Secret::new(secret)], ..Settings::default() };
    provider.sign(&mut message, &settings, now_seconds()).unwrap();
    message
}

#[track_caller]
pub fn ask(gateway: &Gateway, method: &str, path: &str, headers: &[(&str, String)], body: &[u8]) -> Reply {
    Connection::open(gateway.ingress).unwrap().request(method, path, headers, body).unwrap()
}

#[track_caller]
pub fn post(gateway: &Gateway, source: &str, message: &Message, more: &[(&str, &str)]) -> Reply {
    let own = message.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    let headers: Vec<_> = more.iter().copied().chain(own).map(|(name, value)| (name, value.to_owned())).collect();
    gateway.post(
        format!("/webhook/{source}?{}", message.request().query()).trim_end_matches('?'),
        &headers,
        &message.body,
    )
}
