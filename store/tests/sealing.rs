use std::collections::HashSet;
use std::sync::Arc;

use hookledger_store::*;
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::*;

const LEDGER: Uuid = Uuid::from_u128(1);

struct Ledger {
    store: Arc<EmbeddedStore>,
    keyring: Keyring,
    folder: TempDir,
}

impl Ledger {
    fn new() -> Ledger {
        let folder = TempDir::new().unwrap();
        Ledger { store: Arc::new(open(folder.path(), small())), keyring: Keyring::generate(), folder }
    }

    fn sealer_with(&self, keyring: Keyring) -> Result<Sealer, SealError> {
        Sealer::open(self.store.clone(), keyring, LEDGER, "prod")
    }

    fn sealer(&self) -> Sealer {
        self.sealer_with(self.keyring.clone()).unwrap()
    }

    fn key_count(&self) -> usize {
        self.store.key_ids().unwrap().len()
    }
}

#[test]
fn what_is_sealed_opens_after_a_restart() {
    let mut ledger = Ledger::new();
    let sealer = ledger.sealer();
    let plains = [vec![], vec![1], random::<5000>().to_vec(), b"a private body ".repeat(100_000)];
    let seal_both =
        |plain: &Vec<u8>| [sealer.seal(b"r", 1, plain).unwrap(), sealer.seal_alone(b"r", 1, plain).unwrap()];
    let sealed: Vec<_> = plains.iter().map(seal_both).collect();
    ledger.store.close().unwrap();
    ledger.store = Arc::new(open(ledger.folder.path(), small()));

    let sealer = ledger.sealer_with(Keyring::parse(&ledger.keyring.to_text()).unwrap()).unwrap();
    for (plain, both) in plains.iter().zip(sealed) {
        both.into_iter().for_each(|sealed| assert!(sealer.unseal(b"r", 1, sealed).as_ref() == Ok(plain)));
    }
}

#[test]
fn a_part_is_compressed_when_that_gains_and_never_shows_its_text() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    let sealed = sealer.seal(b"r", 0, &b"a private body ".repeat(1000)).unwrap();
    assert!(sealed.capacity() < 500);
    assert!(memchr::memmem::find(&sealed, b"private").is_none());
    assert_eq!(sealer.seal(b"r", 0, &random::<5000>()).unwrap().len(), 5000 + 42);
}

#[test]
fn a_part_opens_only_in_its_own_place() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    let sealed = sealer.seal(b"record", 1, b"body").unwrap();
    assert_eq!(sealer.unseal(b"other", 1, sealed.clone()), Err(SealError::DoesNotOpen));
    assert_eq!(sealer.unseal(b"record", 0, sealed.clone()), Err(SealError::DoesNotOpen));
    for (id, environment) in [(LEDGER, "staging"), (Uuid::from_u128(2), "prod")] {
        let elsewhere = Sealer::open(ledger.store.clone(), ledger.keyring.clone(), id, environment).unwrap();
        assert_eq!(elsewhere.unseal(b"record", 1, sealed.clone()), Err(SealError::DoesNotOpen));
    }
    assert!(matches!(Ledger::new().sealer().unseal(b"record", 1, sealed), Err(SealError::MissingKey(_))));
}

#[test]
fn an_altered_or_shortened_part_does_not_open() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    let sealed = sealer.seal(b"r", 0, &[7; 100]).unwrap();
    for index in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[index] ^= 2;
        assert!(sealer.unseal(b"r", 0, altered).is_err());
        assert!(sealer.unseal(b"r", 0, sealed[..index].to_vec()).is_err());
    }
}

#[test]
fn payloads_share_a_key_within_one_sealer_and_credentials_do_not() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    assert_eq!(ledger.key_count(), 1);
    let encrypted: HashSet<_> = (0..100).map(|_| sealer.seal(b"r", 0, b"the same").unwrap()[26..34].to_vec()).collect();
    assert_eq!((encrypted.len(), ledger.key_count()), (100, 2));
    (0..2).for_each(|_| drop(sealer.seal_alone(b"r", 0, b"secret").unwrap()));
    assert_eq!(ledger.key_count(), 4);
    ledger.sealer().seal(b"r", 0, b"body").unwrap();
    assert_eq!(ledger.key_count(), 5);
}

#[test]
fn nothing_is_sealed_under_a_key_that_was_not_stored() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    ledger.store.close().unwrap();
    (0..2).for_each(|_| assert_eq!(sealer.seal(b"r", 0, b"body"), Err(SealError::Store(StoreError::Closed))));
}

#[test]
fn wrong_or_missing_keys_stop_the_start() {
    let ledger = Ledger::new();
    ledger.sealer();
    assert_eq!(ledger.sealer_with(Keyring::generate()).err(), Some(SealError::WrongKeyring));
    let renumbered = Keyring::parse(&ledger.keyring.to_text().replace(":1=", ":2=")).unwrap();
    assert_eq!(ledger.sealer_with(renumbered).err(), Some(SealError::MissingKeyringVersion(1)));

    let ledger = Ledger::new();
    append(&*ledger.store, 1);
    assert_eq!(ledger.sealer_with(Keyring::generate()).err(), Some(SealError::MissingDigestKey));
}

#[test]
fn a_newer_keyring_version_wraps_and_an_older_one_still_unwraps() {
    let ledger = Ledger::new();
    let old = ledger.sealer();
    let text = format!("{},2={}", ledger.keyring.to_text().as_str(), "ab".repeat(32));
    let keyring = Keyring::parse(&text).unwrap();
    assert_eq!(*keyring.to_text(), text);
    let new = ledger.sealer_with(keyring).unwrap();
    assert_eq!(new.digest("id", &[b"x"]), old.digest("id", &[b"x"]));
    assert_eq!(new.unseal(b"r", 0, old.seal(b"r", 0, b"old").unwrap()), Ok(b"old".to_vec()));
    assert_eq!(old.unseal(b"r", 0, new.seal(b"r", 0, b"new").unwrap()), Err(SealError::MissingKeyringVersion(2)));
}

#[test]
fn digests_are_keyed_and_unambiguous() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    let digests = [
        sealer.digest("id", &[b"ab", b"c"]),
        sealer.digest("id", &[b"a", b"bc"]),
        sealer.digest("id", &[b"abc"]),
        sealer.digest("id", &[b"abc", b""]),
        sealer.digest("ida", &[b"bc"]),
        Ledger::new().sealer().digest("id", &[b"abc"]),
    ];
    assert_eq!(HashSet::from(digests).len(), digests.len());
    // A crash before the first event leaves a digest key behind, and the next start picks another ledger id.
    let again = Sealer::open(ledger.store.clone(), ledger.keyring.clone(), Uuid::from_u128(2), "prod").unwrap();
    assert_eq!(again.digest("id", &[b"abc"]), digests[2]);
}

#[test]
fn a_keyring_is_read_as_people_save_it_and_never_printed() {
    let digits = "ab".repeat(32);
    let clean = format!("hookledger-keyring-v1:1={digits}");
    for text in [format!("\u{feff}{clean}\r\n"), format!(" \t{clean}\n\n"), clean.replace("ab", "AB")] {
        assert_eq!(*Keyring::parse(&text).unwrap().to_text(), clean);
    }
    assert!(!format!("{:?}", Keyring::parse(&clean).unwrap()).contains("ab"));
    for (text, error) in [
        (String::new(), KeyError::NotAKeyring),
        (digits.clone(), KeyError::NotAKeyring),
        (clean.replace("-v1", "-v2"), KeyError::NewerFormat(2)),
        ("hookledger-keyring-v1:".into(), KeyError::BadEntry(1)),
        (format!("{clean},2={}", &digits[2..]), KeyError::BadEntry(2)),
        (format!("{clean},1={digits}"), KeyError::RepeatedVersion(1)),
    ] {
        assert_eq!(Keyring::parse(&text).unwrap_err(), error);
    }
}

#[test]
fn hashes_are_sha256() {
    assert_eq!(hex::encode(sha256(b"abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_eq!(commitment(b"0123456789abcdef", b"body"), sha256(b"0123456789abcdefbody"));
}
