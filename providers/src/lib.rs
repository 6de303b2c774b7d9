//! Verifies, signs and describes each provider's webhooks.
//!
//! There is no I/O and no clock here: the request, the secrets and the time are arguments. A provider is a row in
//! `catalog`, which says how a request is checked and where its id and event type are.

mod body;
mod catalog;
mod custom;
mod fields;
mod json;
mod nesting;
mod provider;
mod redact;
mod refusal;
mod request;
mod sample;
mod scheme;
mod secret;
mod slack;
mod standard_webhooks;
mod token;

pub use body::{MAX_FORM_FIELDS, json_text};
pub use catalog::{all, detect, find};
pub use fields::MAX_LABEL_BYTES;
pub use provider::{Provider, Trust, Verdict, Verified};
pub use redact::{REDACTED, redact_header, redact_query};
pub use refusal::Refusal;
pub use request::{Request, Settings};
pub use scheme::DEFAULT_TOLERANCE_SECONDS;
pub use secret::Secret;
pub use standard_webhooks::{check_standard_webhooks_secret, standard_webhooks_signature};
