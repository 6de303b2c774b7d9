//! What must hold for every row.

use std::collections::BTreeSet;

use base64::prelude::*;
use hookledger_providers::*;
use proptest::prelude::*;
use proptest::sample::Index;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};

use crate::support::*;

/// Each is text, hex and base64 at once, so that it suits any provider.
const KEY: &str = "00112233445566778899aabbccddeeff";
const OTHER_KEY: &str = "ffeeddccbbaa99887766554433221100";
const P256_KEY_INFO: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";

fn unsigned(provider: &Provider) -> Case {
    let mut case = Case::new(provider.name, "").secret(KEY);
    case.options.extend((provider.name == "hmac").then_some(("header", "x-proof")));
    case.options.extend((provider.name == "sns").then_some(("topic", SNS_TOPIC)));
    let Message { headers, body, .. } = provider.sample(&case.settings().options, None, "id-1", None);
    Case { headers, body, ..case }
}

/// The provider's sample, signed by its row or, where only the provider could, by a key of our own.
fn genuine(provider: &Provider) -> Case {
    let case = unsigned(provider);
    let text = [NOW.to_string().as_bytes(), &case.body].concat();
    match provider.name {
        "discord" => {
            let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
            let case = case.secret(&hex::encode(pair.public_key())).header("x-signature-timestamp", NOW.to_string());
            case.header("x-signature-ed25519", hex::encode(pair.sign(&text)))
        }
        "sendgrid" => {
            let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
            let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
            let pair = EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random).unwrap();
            let key = [&hex::decode(P256_KEY_INFO).unwrap(), pair.public_key().as_ref()].concat();
            let signature = BASE64_STANDARD.encode(pair.sign(&random, &text).unwrap());
            let case =
                case.secret(&BASE64_STANDARD.encode(key)).header("x-twilio-email-event-webhook-signature", signature);
            case.header("x-twilio-email-event-webhook-timestamp", NOW.to_string())
        }
        "sns" => Case { body: include_bytes!("../sns/notification.json").into(), ..case.secret(SNS_CERTIFICATE) },
        _ => case.signed(),
    }
}

fn checked() -> impl Iterator<Item = &'static Provider> {
    all().iter().filter(|provider| provider.trust_and_detail().0 != Trust::Open)
}

#[test]
fn every_row_is_whole() {
    assert_eq!(all().iter().map(|provider| provider.name).collect::<BTreeSet<_>>().len(), all().len());
    for provider in all() {
        assert!(![provider.name, provider.title, provider.setup].contains(&""), "{provider:?}");
        let is_own = ["custom", "hmac", "token", "open"].contains(&provider.name);
        assert_eq!([provider.evidence == Evidence::Own, provider.sender_chooses_ids], [is_own; 2], "{provider:?}");
    }
}

#[test]
fn every_provider_accepts_its_own_sample_and_reads_its_id_and_type() {
    for provider in all() {
        let case = genuine(provider);
        let (verified, (id, event)) = (case.delivery(), provider.id_and_event(&Options::default()));
        assert_eq!((verified.trust, verified.verify_detail), provider.trust_and_detail(), "{provider:?}");
        assert_eq!(verified.external_id.as_deref().is_some_and(is_plain_id), !id.is_empty(), "{provider:?}");
        assert!(event.is_empty() || verified.event_type.is_some(), "{provider:?}");
        assert_eq!(provider.check_secret(&case.settings().options, &case.secrets[0]), Ok(()));
    }
}

#[test]
fn nothing_passes_without_the_secret() {
    for provider in checked() {
        let case = genuine(provider);
        assert!(unsigned(provider).verify().is_err(), "{provider:?}");
        for secrets in [vec![Secret::new(OTHER_KEY)], vec![Secret::new("")], Vec::new()] {
            assert!(Case { secrets, ..case.clone() }.verify().is_err(), "{provider:?}");
        }
        let mut rotating = case;
        rotating.secrets.insert(0, Secret::new(OTHER_KEY));
        assert_eq!(rotating.delivery().secret_index, Some(1), "{provider:?}");
    }
}

#[test]
fn every_window_ends_where_its_row_says() {
    for provider in all() {
        let case = genuine(provider);
        let at = |late: i64| Case { now: NOW + late, ..case.clone() }.refusal();
        match provider.tolerance().map(|seconds| seconds as i64) {
            Some(window) => {
                let stale = Some(Refusal::StaleTimestamp);
                assert_eq!([-window - 1, -2, window, window + 1].map(at), [stale, None, None, stale], "{provider:?}");
            }
            None => assert_eq!(at(1_000_000_000), None, "{provider:?}"),
        }
    }
}

#[test]
fn what_is_stored_of_headers_and_query_holds_no_proof_and_what_is_forwarded_is_stored() {
    for provider in checked() {
        let case = genuine(provider);
        let (options, mut stored) = (case.settings().options, case.clone());
        let redact = provider.redactor(&options);
        stored.headers = case
            .headers
            .iter()
            .filter(|(name, value)| redact(name.as_str(), value.as_bytes()).is_none())
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        stored.url = redact_query(case.request().query()).into();

        // Whatever signing added, other than a time, must be gone.
        let time = |value: &http::HeaderValue| {
            value.as_bytes().starts_with(b"1800000000") || value.as_bytes().starts_with(b"2027-")
        };
        let (sample, signed): (_, Vec<_>) = (unsigned(provider), provider.forwarded_headers(&options).collect());
        for (name, value) in &stored.headers {
            assert!(
                sample.headers.contains_key(name) || time(value) || signed.contains(&name.as_str()),
                "{provider:?} {name}"
            );
            assert!(!value.to_str().unwrap().contains(KEY), "{provider:?} {name}");
        }
        assert!(!stored.url.contains(KEY), "{provider:?}");
        assert!(signed.iter().all(|name| redact(name, b"value").is_none()), "{provider:?}");
    }
}

/// The ranges of the body that a signature covers: all of it, or the values of the fields that it names.
fn signed_ranges(case: &Case) -> Vec<std::ops::Range<usize>> {
    let values: &[&str] = match &*case.provider {
        "adyen" => &["id-1", "AUTHORISATION", "1000", "EUR", "true"],
        "sns" => &["Zoë", "second", "da41e39f", "orders", "2027-01-15T08:00:00.000Z", "Notification"],
        "mailgun" => &["1800000000"],
        _ if case.delivery().trust == Trust::Signed => return std::iter::once(0..case.body.len()).collect(),
        _ => &[],
    };
    let text = str::from_utf8(&case.body).unwrap();
    values.iter().map(|value| text.find(value).map(|at| at..at + value.len()).unwrap()).collect()
}

/// Another letter or digit, which no decoder takes for the same one.
fn changed(byte: u8) -> u8 {
    if byte == b'1' { b'2' } else { b'1' }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn changing_any_signed_byte_is_refused(pick: Index, at: Index) {
        for provider in checked() {
            let (case, sample) = (genuine(provider), unsigned(provider));
            let ranges = signed_ranges(&case);
            if !ranges.is_empty() {
                let (range, mut forged) = (pick.get(&ranges), case.clone());
                let at = range.start + at.index(range.len());
                forged.body[at] = changed(forged.body[at]);
                prop_assert!(forged.verify().is_err(), "{provider:?}: byte {at} of the body");
            }
            if provider.signs_url(&case.settings().options) {
                let mut url = case.url.clone().into_bytes();
                let at = at.index(url.len());
                url[at] = changed(url[at]);
                prop_assert!(case.clone().url(str::from_utf8(&url).unwrap()).verify().is_err(), "{provider:?}: URL");
            }
            // Of the headers that signing added, the copies are the ones that are not needed at all.
            for (name, value) in case.headers.iter().filter(|(name, _)| !sample.headers.contains_key(*name)) {
                let (mut without, mut value) = (case.clone(), value.as_bytes().to_vec());
                without.headers.remove(name);
                let at = at.index(value.len());
                value[at] = changed(value[at]);
                let is_refused = case.clone().header(name.as_str(), value).verify().is_err();
                prop_assert!(is_refused || without.verify().is_ok(), "{provider:?}: byte {at} of {name}");
            }
        }
    }

    #[test]
    fn no_request_makes_a_check_or_a_hint_panic(junk in r#"(v1|t|ts|h1|sha256|[=,; %{}\[\]":\\/?&a1é]){0,16}"#) {
        for provider in checked() {
            let mut case = genuine(provider);
            let names: Vec<_> = case.headers.keys().cloned().collect();
            let bodies = [junk.clone().into_bytes(), std::mem::take(&mut case.body)];
            let in_headers = names.iter().fold(case.clone(), |case, name| case.header(name.as_str(), &junk));
            for (case, body) in [case.url(&format!("https://{junk}")), in_headers].into_iter().zip(bodies) {
                let case = Case { body, ..case };
                if let Err(refusal) = case.verify() {
                    prop_assert!(!provider.explain(refusal, &case.request(), &case.settings(), &[], NOW).contains('é'));
                }
            }
        }
    }
}
