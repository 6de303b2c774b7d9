//! Those who post webhooks: new ones, the same again, another body under a used id, and forgeries.

use std::sync::Arc;

use bytes::Bytes;
use hookledger_actors::intake::{Inbound, Reception};
use hookledger_actors::{Gateway, Result};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use ring::hmac;

use crate::evidence::{Answer, Post, Webhook, Witnessed};
use crate::node::Process;
use crate::setup::{ADDRESS, FORGE, NAS, PRIVATE, SENSOR, TENANTS, TOKEN, forge_secret};
use crate::stage::Stage;

/// Few enough that bodies, and tenants, meet under one id.
const IDS: u64 = 24;
/// A body's size tells which webhook it is, even once it is erased: it is its index past a multiple of this.
pub const SIZE_STEP: usize = 512;

/// Returns its index.
pub fn compose(stage: &Stage, witnessed: &mut Witnessed) -> usize {
    let (index, source) = (witnessed.webhooks.len(), *stage.pick(&[FORGE, NAS, SENSOR]));
    assert!(index < SIZE_STEP);
    let (size, mut dice) = (index + SIZE_STEP * stage.roll(1..4) as usize, stage.fork());
    let owner = match source {
        FORGE => *stage.pick(&["acme", "acme", "beta", "beta", "stranger"]),
        NAS => "acme",
        _ => "beta",
    };
    let mut body = vec![0; size];
    dice.fill(&mut body);
    if source == FORGE {
        let start = format!("{{ \"repository\":{{\"owner\":{{\"login\":\"{owner}\"}}}},\r\n\"note\" : \"{PRIVATE}");
        let padding = hex::encode(&body[..size / 2]);
        body = format!("{start}{}\"}}", &padding[..size - start.len() - 2]).into_bytes();
    } else {
        body[..PRIVATE.len()].copy_from_slice(PRIVATE.as_bytes());
    }
    witnessed.webhooks.push(Webhook {
        source,
        tenant: TENANTS.into_iter().find(|tenant| *tenant == owner),
        id: format!("{}-{}", if source == FORGE { "guid" } else { PRIVATE }, stage.roll(0..IDS)),
        event_type: if stage.one_in(8) { "star" } else { "push" },
        body: body.into(),
    });
    index
}

/// The signature or token, and the headers that carry it.
fn headers(webhook: &Webhook, secret_version: u64, is_forged: bool) -> (Option<String>, HeaderMap) {
    let mut headers = vec![("x-note", PRIVATE.to_owned())];
    let credential = match webhook.source {
        FORGE => {
            let secret = if is_forged { "a guess".into() } else { forge_secret(secret_version) };
            let signature =
                hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), &webhook.body));
            headers.extend([
                ("content-type", "application/json".into()),
                ("x-github-delivery", webhook.id.clone()),
                ("x-github-event", webhook.event_type.into()),
                ("x-hub-signature-256", format!("sha256={signature}")),
            ]);
            Some(signature)
        }
        source => {
            let token = (source == NAS).then_some(if is_forged { "a-guessed-token" } else { TOKEN });
            headers
                .extend([("content-type", "application/octet-stream".into()), ("idempotency-key", webhook.id.clone())]);
            headers.extend(token.map(|token| ("authorization", format!("Bearer {token}"))));
            token.map(Into::into)
        }
    };
    let typed =
        |(name, value): (_, String)| (HeaderName::from_static(name), value.parse::<HeaderValue>().expect("plain text"));
    (credential, headers.into_iter().map(typed).collect())
}

/// A forgery of an open source's webhook goes to a source that is not there.
pub fn post(process: &mut Process, index: usize, is_forged: bool) {
    let (Some(gateway), machine) = (process.gateway().cloned(), process.machine.clone()) else { return };
    let (stage, mut witnessed) = (machine.database.stage.clone(), machine.witnessed.lock());
    let webhook = witnessed.webhooks[index].clone();
    let version = if stage.one_in(6) { stage.roll(0..witnessed.newest_secret + 1) } else { witnessed.secret_in_force };
    let (credential, headers) = headers(&webhook, version, is_forged);
    let is_unentitled = is_forged || (webhook.source == FORGE && version < witnessed.secret_in_force);
    let (number, source) =
        (witnessed.posts.len(), if is_forged && webhook.source == SENSOR { "nowhere" } else { webhook.source });
    witnessed.posts.push(Post { webhook: index, credential, is_unentitled, answer: None });
    drop(witnessed);
    process.accept(async move {
        let answer = receive(&gateway, source, headers, webhook.body).await.unwrap_or(Answer::Unavailable);
        if machine.is_alive() {
            stage.note(format_args!("post {number} of webhook {index}: {answer:?}"));
            machine.witnessed.lock().posts[number].answer = Some(answer);
        }
    });
}

/// What ingress does once it has read a request.
async fn receive(gateway: &Arc<Gateway>, source: &str, headers: HeaderMap, body: Bytes) -> Result<Answer> {
    let door = match gateway.current_door(source, &headers).await? {
        Ok(door) => door,
        Err(rejection) => {
            gateway.reject(source, &headers, ADDRESS.into(), rejection).await;
            return Ok(Answer::Refused);
        }
    };
    let inbound = Inbound {
        source: source.into(),
        method: Method::POST,
        url: format!("https://hooks.invalid/webhook/{source}?note={PRIVATE}"),
        headers,
        body,
        is_body_from_query: false,
        address: ADDRESS.into(),
        traceparent: None,
        room: Box::new(()),
    };
    Ok(match gateway.receive(door, inbound).await? {
        Reception::Stored { id, is_duplicate } => Answer::Stored { id, is_duplicate },
        Reception::Refused(_) | Reception::Handshake(_) => Answer::Refused,
    })
}
