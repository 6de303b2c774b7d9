//! HubSpot signs the URL with a dozen of its escapes undone.

use crate::attempt::Attempt;
use crate::scheme::Scheme;
use crate::{CannotSign, Message, Refusal, Request, Settings, Verified};

const DECODED: &[u8] = b":/?@!$'()*,;";

pub(crate) fn verify(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    let url = &partly_decoded(attempt.request.url);
    match scheme.verify(&attempt.with(Request { url, ..attempt.request })) {
        // HubSpot's libraries take the URL as it is given.
        Err(Refusal::WrongSignature) if url != attempt.request.url => scheme.verify(attempt),
        verdict => verdict,
    }
}

pub(crate) fn sign(scheme: &Scheme, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
    let decoded = partly_decoded(&message.url);
    let url = std::mem::replace(&mut message.url, decoded);
    let signed = scheme.sign(message, settings, now);
    message.url = url;
    signed
}

fn partly_decoded(url: &str) -> String {
    let mut pieces = url.split('%');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(byte) if DECODED.contains(&byte) => text + char::from(byte).encode_utf8(&mut [0]) + &piece[2..],
        _ => text + "%" + piece,
    })
}
