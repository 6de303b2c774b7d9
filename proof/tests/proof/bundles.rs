use hookledger_proof::{BundleReport, BundleWriter, Fault, Payload, SigningKey, check_bundle};
use hookledger_schemas::Digest;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use sha2::{Digest as _, Sha256};

use crate::support::{Log, event, events, file, head, key, seeded};

const SALT: [u8; 16] = [9; 16];

/// A bundle of the events 3 to 6, with `payload` beside the first.
fn bundle_with(payload: Option<Payload>, sealer: &SigningKey) -> Vec<String> {
    let sealed = |body: &[u8]| json!({"sealed": Digest(Sha256::digest([&SALT, body].concat()).into())});
    let mut lines = events(9);
    lines[2] = event(3, "DeliveryReceived", &sealed(b"first").to_string());
    lines[3] = event(4, "DeliveryDuplicated", &json!({"variant": sealed(b"again")}).to_string());
    lines[4] = event(5, "DeliveryReceived", &sealed(b"gone").to_string());
    let log = Log::new(lines);
    let mut writer = BundleWriter::new(json!({"tenant": "acme"}), true, key().sign(head(&log.lines)));
    let mut written = writer.take();
    for (position, payload) in (3..).zip([payload, Some(Payload::stored(&SALT, b"again")), Some(Payload::Erased), None])
    {
        writer.add(log.proven(position), payload);
    }
    writer.seal(sealer);
    written.extend(writer.take());
    String::from_utf8(written).unwrap().lines().map(Into::into).collect()
}

fn bundle() -> Vec<String> {
    bundle_with(Some(Payload::stored(&SALT, b"first")), &key())
}

fn check(saved: &[u8]) -> Result<BundleReport, Fault> {
    check_bundle(saved, key().public(), &[])
}

#[test]
fn a_bundle_passes_however_its_lines_end() {
    let expected = BundleReport {
        selection: json!({"tenant": "acme"}),
        size: 9,
        events: 4,
        deliveries: 2,
        payloads: 2,
        erased: 1,
        damaged: None,
    };
    assert_eq!(check(&file(&bundle())).unwrap(), expected);
    assert_eq!(check(format!("\u{feff}{}", bundle().join("\r\n")).as_bytes()).unwrap(), expected);
}

#[test]
fn not_even_the_holder_of_the_key_can_pass_off_another_payload() {
    let shifted = Payload::stored(&[&SALT[..], b"f"].concat(), b"irst");
    for payload in [Some(Payload::stored(&SALT, b"other")), Some(shifted), Some(Payload::Damaged), None] {
        assert_eq!(check(&file(&bundle_with(payload, &key()))).unwrap_err().first, Some(3));
    }
}

#[test]
fn lines_cannot_be_dropped_moved_or_added() {
    let whole = bundle();
    let refusal = |lines: &[String]| check(&file(lines)).unwrap_err().cause;
    for index in 1..whole.len() {
        assert!(refusal(&whole[..index]).contains("cut off"));
    }
    for index in 1..whole.len() - 1 {
        assert!(refusal(&[&whole[..index], &whole[index + 1..]].concat()).contains("not as it was sealed"));
        assert!(refusal(&[&whole[..=index], &whole[index..]].concat()).contains("not as it was sealed"));
    }
    assert!(refusal(&[&whole[..], &whole[1..2]].concat()).contains("after its seal"));
    assert!(refusal(&whole[1..]).contains("not a bundle"));
    assert!(refusal(&[whole[0].replace(r#""version":1"#, r#""version":2"#)]).contains("has version 2"));
    let resealed = bundle_with(Some(Payload::Erased), &SigningKey::new("one", &[2; 32]));
    assert!(refusal(&resealed).contains("not signed with this key"));
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_changed_byte_is_caught(place: Index, bits in 1..=255u8) {
        let mut saved = file(&bundle());
        let offset = place.index(saved.len() - 1);
        saved[offset] ^= bits;
        prop_assert!(check(&saved).is_err());
    }
}
