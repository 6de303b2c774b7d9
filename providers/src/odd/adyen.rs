//! Adyen's standard webhooks sign eight fields of each item. Its other webhooks sign the body, in a header.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::attempt::Attempt;
use crate::json::{Document, Json};
use crate::scheme::Scheme;
use crate::{CannotSign, Message, Refusal, Settings, Verified, body};

/// Items are parsed before any is known to be signed. Adyen itself sends one at a time.
pub const MAX_ADYEN_ITEMS: usize = 100;
pub(crate) const SIGNATURE_HEADER: &str = "hmacsignature";
const FIRST_EVENT_CODE: &str = "/notificationItems/0/NotificationRequestItem/eventCode";

/// serde would also read a struct from an array, in which a handler finds none of the signed fields.
#[derive(Clone, Copy)]
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = T;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members))
            }
        }
        deserializer.deserialize_map(Members(PhantomData)).map(Self)
    }
}

// These are parsed in full, which refuses a field that comes twice: a handler might read the one that is not signed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a> {
    #[serde(borrow)]
    notification_items: Vec<Object<Wrapper<'a>>>,
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow, rename = "NotificationRequestItem")]
    item: Object<Item<'a>>,
}

type Field<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    psp_reference: Field<'a>,
    original_reference: Field<'a>,
    merchant_account_code: Field<'a>,
    merchant_reference: Field<'a>,
    amount: Option<Object<Amount<'a>>>,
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
        let Amount { value, currency } = self.amount.map(|amount| amount.0).unwrap_or_default();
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

fn items(body: &[u8]) -> Result<Vec<Item<'_>>, Refusal> {
    let text = body::without_mark(body);
    if Document::new(text.into()).pointer(&format!("/notificationItems/{MAX_ADYEN_ITEMS}")).is_present() {
        return Err(Refusal::TooManyItems);
    }
    let notification = serde_json::from_slice::<Object<Notification>>(text).ok();
    Ok(notification.into_iter().flat_map(|own| own.0.notification_items).map(|wrapper| wrapper.0.item.0).collect())
}

/// An item's signed text is not JSON, so its signature cannot pass for that of a body.
fn signs_body(attempt: &Attempt) -> bool {
    attempt.find(SIGNATURE_HEADER).is_some() && body::opens_as_json(attempt.request.body)
}

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    if signs_body(attempt) {
        return Scheme { detail: None, ..*scheme }.verify(attempt);
    }
    // Bare deflate has no magic number, so JSON might also inflate, to items that nothing has checked.
    if attempt.request.content_encoding().is_some_and(|encoding| encoding.trim().eq_ignore_ascii_case("deflate")) {
        return Err(Refusal::MalformedSignature);
    }
    // A set, since anyone can repeat or reorder signed items.
    let (mut verdict, mut digests) = (Err(Refusal::MissingSignature), BTreeSet::<[u8; 32]>::new());
    for item in items(attempt.request.body)? {
        let text = item.signed_text();
        digests.insert(Sha256::digest(&text).into());
        verdict = Ok(scheme.judge(attempt, &scheme.proofs(item.signature().as_slice())?, &[text], b"")?);
    }
    let fingerprint = digests.iter().fold(Sha256::new(), |all, digest| all.chain_update(digest));
    let of_several = digests.iter().filter(|_| digests.len() > 1);
    let item_fingerprints = of_several.map(|digest| Sha256::digest(digest).into()).collect();
    verdict.map(|verified| Verified { fingerprint: Some(fingerprint.finalize().into()), item_fingerprints, ..verified })
}

/// Beside signed items, `type` is not signed.
pub(crate) fn describe(attempt: &Attempt, verified: &mut Verified) {
    if !signs_body(attempt) {
        verified.event_type = attempt.text(FIRST_EVENT_CODE);
    }
}

pub(crate) fn sign(scheme: &Scheme, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
    let has_items = Json::new(body::without_mark(&message.body)).get("notificationItems").is_present();
    if !has_items {
        return scheme.sign(message, settings, now);
    }
    let texts: Vec<_> = items(&message.body).map_err(|_| CannotSign::BadBody)?.iter().map(Item::signed_text).collect();
    if texts.is_empty() {
        return Err(CannotSign::BadBody);
    }
    texts.into_iter().enumerate().try_for_each(|(index, text)| {
        let place = format!("/notificationItems/{index}/NotificationRequestItem/additionalData/hmacSignature");
        message.set(&place, &scheme.signature_of(settings.secrets.first(), &[text])?)
    })
}
