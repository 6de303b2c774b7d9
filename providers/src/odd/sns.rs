//! Amazon SNS signs a message's fields with a key whose certificate the message names. Every customer's messages are
//! signed with that key, so the topic is what tells ours from theirs.

use std::borrow::Cow;

use serde::Deserialize;

use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::scheme::Scheme;
use crate::{Refusal, Reply, Verified};

const CONFIRMATION: &str = "SubscriptionConfirmation";

/// Parsed in full, which refuses a field that comes twice: a handler might read the one that is not signed.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Envelope {
    r#type: String,
    message: String,
    message_id: String,
    subject: Option<String>,
    #[serde(rename = "SubscribeURL")]
    subscribe_url: Option<String>,
    timestamp: String,
    token: Option<String>,
    topic_arn: String,
    signature: String,
    signature_version: String,
    #[serde(rename = "SigningCertURL")]
    certificate_url: String,
}

/// The SNS host of a topic's region. A looser pattern would let in `sns.s3-us-west-2.amazonaws.com`, a bucket.
pub(crate) fn host_of(topic: &str) -> Option<String> {
    let ["arn", partition, "sns", region, account, name] = topic.split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    let domain = match partition {
        "aws" | "aws-us-gov" => "amazonaws.com",
        "aws-cn" => "amazonaws.com.cn",
        _ => return None,
    };
    let (area, number) = region.rsplit_once('-')?;
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_region = area.split('-').all(is_word) && area.find('-') == Some(2) && is_number(number);
    (is_region && is_number(account) && !name.is_empty()).then(|| format!("sns.{region}.{domain}"))
}

/// The message, if it is of our topic and names no URL but Amazon's.
fn open(attempt: &Attempt) -> Result<Envelope, Refusal> {
    let envelope = serde_json::from_slice::<Envelope>(attempt.request.body).map_err(|_| {
        if attempt.json("/Signature").is_present() { Refusal::MalformedSignature } else { Refusal::MissingSignature }
    })?;
    let topic = attempt.settings.options.topic.filter(|topic| *topic == envelope.topic_arn);
    let origin = format!("https://{}/", topic.and_then(host_of).ok_or(Refusal::WrongTopic)?);
    let file = envelope.certificate_url.strip_prefix(&origin);
    let serial = file.and_then(|file| file.strip_prefix("SimpleNotificationService-")?.strip_suffix(".pem"));
    let is_certificate =
        serial.is_some_and(|serial| serial.len() <= 64 && serial.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let is_own = is_certificate && envelope.subscribe_url.as_ref().is_none_or(|url| url.starts_with(&origin));
    if is_own { Ok(envelope) } else { Err(Refusal::UntrustedUrl) }
}

pub(crate) fn certificate_url(attempt: &Attempt) -> Result<String, Refusal> {
    open(attempt).map(|envelope| envelope.certificate_url)
}

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    let envelope = open(attempt)?;
    let (algorithm, detail) = match &*envelope.signature_version {
        "1" => (Algorithm::RsaSha1, scheme.detail),
        "2" => (Algorithm::RsaSha256, Some("rsa-sha256+timestamp, some fields only")),
        _ => return Err(Refusal::MalformedSignature),
    };
    let fields = [
        ("Message", Some(&envelope.message)),
        ("MessageId", Some(&envelope.message_id)),
        ("Subject", envelope.subject.as_ref()),
        ("SubscribeURL", envelope.subscribe_url.as_ref()),
        ("Timestamp", Some(&envelope.timestamp)),
        ("Token", envelope.token.as_ref()),
        ("TopicArn", Some(&envelope.topic_arn)),
        ("Type", Some(&envelope.r#type)),
    ];
    let present = || fields.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?.as_str())));
    // With a line break in any other field, the signed text could be split into other fields.
    if present().skip(1).any(|(_, value)| value.contains('\n')) {
        return Err(Refusal::MalformedSignature);
    }
    let lines = present().flat_map(|(name, value)| [name, "\n", value, "\n"]);
    let text: Vec<Cow<[u8]>> = lines.map(|piece| piece.as_bytes().into()).collect();
    let scheme = Scheme { algorithm, detail, ..*scheme };
    let proofs = scheme.proofs(&[envelope.signature.as_bytes().into()])?;
    scheme.judge(attempt, &proofs, &text, envelope.timestamp.as_bytes())
}

pub(crate) fn confirm(attempt: &Attempt, verified: &Verified) -> Option<Reply> {
    let is_asked = verified.event_type.as_deref() == Some(CONFIRMATION);
    is_asked.then(|| Reply { confirmation: open(attempt).ok().and_then(|own| own.subscribe_url), ..Reply::EMPTY })
}
