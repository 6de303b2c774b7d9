//! Twilio signs the URL and a form's sorted fields. Any other body is covered by its hash in the URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::scheme::Scheme;
use crate::{CannotSign, MAX_FORM_FIELDS, Message, Refusal, Request, Settings, Verified, body};

const SETTINGS_HEADER: &str = "x-twilio-webhooks-signature-settings";
const HASH_PARAMETER: &str = "?bodySHA256";
/// What JavaScript's `querystring` escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    let request = &attempt.request;
    let scheme = Scheme { algorithm: algorithm(attempt)?, ..*scheme };
    let proofs = scheme.proofs(attempt.find(scheme.signature).as_slice())?;
    let fields = match attempt.find(HASH_PARAMETER) {
        Some(hash) => hash.eq_ignore_ascii_case(body_hash(request.body).as_bytes()).then(Vec::new),
        None => sorted_fields(request),
    };
    let fields = fields.ok_or(Refusal::WrongSignature)?;
    let judge = |url: &str| scheme.judge(attempt, &proofs, &[url.as_bytes().into(), fields[..].into()], b"");
    judge(request.url).or_else(|refusal| spellings(request.url).iter().find_map(|url| judge(url).ok()).ok_or(refusal))
}

pub(crate) fn sign(scheme: &Scheme, message: &mut Message, settings: &Settings, _: i64) -> Result<(), CannotSign> {
    let fields = sorted_fields(&message.request());
    if fields.is_none() {
        message.set(HASH_PARAMETER, &body_hash(&message.body))?;
    }
    let text = [message.url.as_bytes().into(), fields.unwrap_or_default().into()];
    let signature = scheme.signature_of(settings.secrets.first(), &text)?;
    message.set(scheme.signature, &signature)
}

fn algorithm(attempt: &Attempt) -> Result<Algorithm, Refusal> {
    let settings = attempt.text(SETTINGS_HEADER).unwrap_or_default();
    let mut pairs = settings.split(',').filter_map(|pair| pair.split_once('='));
    let named = pairs.find(|(name, value)| name.trim() == "algorithm" && !value.trim().is_empty());
    match named.map(|(_, value)| value.trim().to_ascii_uppercase()).as_deref() {
        None | Some("HMAC_SHA1") => Ok(Algorithm::Sha1),
        Some("HMAC_SHA256") => Ok(Algorithm::Sha256),
        Some(_) => Err(Refusal::MalformedSignature),
    }
}

fn body_hash(body: &[u8]) -> String {
    hex::encode(Sha256::digest(body))
}

/// Each name and value, in order and without repeats. None if the body is no form.
fn sorted_fields(request: &Request) -> Option<Vec<u8>> {
    let pairs = || request.body.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty());
    if !request.body.is_empty() && (!request.is_form() || pairs().nth(MAX_FORM_FIELDS).is_some()) {
        return None;
    }
    let mut fields: Vec<_> = pairs()
        .map(|pair| {
            let mut halves = pair.splitn(2, |byte| *byte == b'=').map(body::form_decode);
            [halves.next().unwrap_or_default(), halves.next().unwrap_or_default()]
        })
        .collect();
    fields.sort_unstable();
    fields.dedup();
    Some(fields.as_flattened().concat())
}

/// The other ways in which Twilio may have written the URL: with and without a port, and with its query re-encoded.
fn spellings(url: &str) -> Vec<String> {
    let Some((scheme, rest)) = url.split_once("://") else { return Vec::new() };
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => (host, port),
        _ => (authority, if scheme == "https" { "443" } else { "80" }),
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let pairs = form_urlencoded::parse(query.as_bytes()).map(|(name, value)| escape(&name) + "=" + &escape(&value));
    let query = pairs.collect::<Vec<_>>().join("&");
    let normal = [if path.is_empty() { "/" } else { path }, if query.is_empty() { "" } else { "?" }, &query].concat();

    let mut targets = vec![target.to_owned(), target.replace('\'', "%27"), normal];
    targets.dedup();
    let both = |target: &String| [format!("{scheme}://{host}{target}"), format!("{scheme}://{host}:{port}{target}")];
    targets.iter().flat_map(both).filter(|spelling| spelling != url).collect()
}
