//! Verifies, signs and describes each provider's webhooks.
//!
//! There is no I/O and no clock here: the request, the secrets and the time are arguments. A provider is a row in
//! `catalog`, which says how a request is checked and answered and where its id and event type are. What no row can
//! say is in `odd`.

mod algorithm;
mod attempt;
mod body;
mod catalog;
mod check;
mod encoding;
mod hints;
mod json;
mod labels;
mod message;
mod multipart;
mod nesting;
mod odd;
mod options;
mod place;
mod provider;
mod redact;
mod refusal;
mod reply;
mod request;
mod sample;
mod scheme;
mod secret;
mod signed_text;
mod standard_webhooks;
mod timestamp;
mod token;

pub use algorithm::MAX_PUBLIC_KEY_SIGNATURES;
pub use body::{FORM_TYPE, MAX_FORM_FIELDS, json_text};
pub use catalog::{all, detect, find};
pub use hints::MAX_EXPLAINED_BYTES;
pub use json::text_at;
pub use labels::{MAX_LABEL_BYTES, is_label, is_plain_id};
pub use message::{CannotSign, Message};
pub use odd::adyen::MAX_ADYEN_ITEMS;
pub use options::{BadSetting, Options};
pub use place::spell_places;
pub use provider::{Evidence, Provider, Trust, Verdict, Verified};
pub use redact::{REDACTED, redact_header, redact_query};
pub use refusal::Refusal;
pub use reply::Reply;
pub use request::{Request, Settings};
pub use secret::Secret;
pub use standard_webhooks::{check_standard_webhooks_secret, standard_webhooks_signature};
