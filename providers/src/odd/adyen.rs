//! Adyen's standard webhooks sign eight fields of each item. Its other webhooks sign the body, in a header.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::attempt::Attempt;
use crate::json::Json;
use crate::scheme::Scheme;
use crate::{CannotSign, Message, Refusal, Settings, Verified, body};

// These are parsed in full, which refuses a field that comes twice: a handler might read the one that is not signed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a> {
    #[serde(borrow)]
    notification_items: Vec<Wrapper<'a>>,
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow, rename = "NotificationRequestItem")]
    item: Item<'a>,
}

type Field<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    psp_reference: Field<'a>,
    original_reference: Field<'a>,
    merchant_account_code: Field<'a>,
    merchant_reference: Field<'a>,
    amount: Option<Amount<'a>>,
    event_code: Field<'a>,
    success: Field<'a>,
    additional_data: Field<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Amount<'a> {
    value: Field<'a>,
    currency: Field<'a>,
}

impl Item<'_> {
    /// Nothing is escaped, as in Adyen's libraries.
    fn signed_text(&self) -> Cow<'static, [u8]> {
        let Amount { value, currency } = self.amount.unwrap_or_default();
        let fields = [
            self.psp_reference,
            self.original_reference,
            self.merchant_account_code,
            self.merchant_reference,
            value,
            currency,
            self.event_code,
            self.success,
        ];
        let written = fields.map(|field| field.map_or(&b""[..], |field| field.get().as_bytes()));
        written.map(|raw| Json::new(raw).bytes().filter(|_| raw[0] == b'"').unwrap_or(raw.into())).join(&b':').into()
    }

    fn signature(&self) -> Option<Cow<'_, [u8]>> {
        Json::new(self.additional_data?.get().as_bytes()).get("hmacSignature").bytes()
    }
}

fn items(body: &[u8]) -> Vec<Item<'_>> {
    let notification = serde_json::from_slice::<Notification>(body::without_mark(body)).ok();
    notification.into_iter().flat_map(|own| own.notification_items).map(|wrapper| wrapper.item).collect()
}

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    // An item's signed text is not JSON, so its signature cannot pass for that of a body.
    if attempt.find(scheme.signature).is_some() && body::opens_as_json(attempt.request.body) {
        return Scheme { detail: None, ..*scheme }.verify(attempt);
    }
    let (mut verdict, mut fingerprint) = (Err(Refusal::MissingSignature), Sha256::new());
    for item in items(attempt.request.body) {
        let text = item.signed_text();
        fingerprint.update(Sha256::digest(&text));
        verdict = Ok(scheme.judge(attempt, &scheme.proofs(item.signature().as_slice())?, &[text], b"")?);
    }
    verdict.map(|verified| Verified { fingerprint: Some(fingerprint.finalize().into()), ..verified })
}

pub(crate) fn sign(scheme: &Scheme, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
    let has_items = Json::new(body::without_mark(&message.body)).get("notificationItems").is_present();
    if !has_items {
        return scheme.sign(message, settings, now);
    }
    let texts: Vec<_> = items(&message.body).iter().map(Item::signed_text).collect();
    if texts.is_empty() {
        return Err(CannotSign::BadBody);
    }
    texts.into_iter().enumerate().try_for_each(|(index, text)| {
        let place = format!("/notificationItems/{index}/NotificationRequestItem/additionalData/hmacSignature");
        message.set(&place, &scheme.signature_of(settings.secrets.first(), &[text])?)
    })
}
