use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hookledger_store::*;
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::*;

const LEDGER: Uuid = Uuid::from_u128(1);
const HINTS: std::ops::Range<usize> = 26..32;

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
    assert_eq!(sealer.seal(b"r", 0, &random::<5000>()).unwrap().len(), 5000 + 48);
}

#[test]
fn a_part_opens_only_in_its_own_place() {
    let ledger = Ledger::new();
    let sealer = ledger.sealer();
    let sealed = sealer.seal(b"record", 1, b"body").unwrap();
    assert_eq!(sealer.unseal(b"other", 1, sealed.clone()), Err(SealError::OtherRecord));
    assert_eq!(sealer.unseal(b"record", 0, sealed.clone()), Err(SealError::OtherRecord));
    for (id, environment, error) in
        [(LEDGER, "staging", SealError::OtherEnvironment), (Uuid::from_u128(2), "prod", SealError::OtherLedger)]
    {
        let elsewhere = Sealer::open(ledger.store.clone(), ledger.keyring.clone(), id, environment).unwrap();
        assert_eq!(elsewhere.unseal(b"record", 1, sealed.clone()), Err(error));
        let mut disguised = sealed.clone();
        disguised[HINTS].copy_from_slice(&elsewhere.seal(b"record", 1, b"").unwrap()[HINTS]);
        assert_eq!(elsewhere.unseal(b"record", 1, disguised), Err(SealError::DoesNotOpen));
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
    let encrypted: HashSet<_> = (0..100).map(|_| sealer.seal(b"r", 0, b"the same").unwrap()[32..40].to_vec()).collect();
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
fn a_version_wraps_only_from_its_rewrapping_on_and_then_opens_everything_alone() {
    let ledger = Ledger::new();
    let (behind, mut keyring) = (ledger.sealer(), ledger.keyring.clone());
    assert_eq!(keyring.add_version(), Ok(2));
    let sealer = ledger.sealer_with(keyring.clone()).unwrap();
    let early = sealer.seal(b"r", 0, b"early").unwrap();
    assert_eq!(behind.unseal(b"r", 0, early.clone()), Ok(b"early".to_vec()));
    assert_eq!(keyring_versions(&*ledger.store), Ok(BTreeMap::from([(1, 2)])));

    assert_eq!((sealer.keys.rewrap(2), sealer.keys.rewrap(2)), (Ok(2), Ok(0)));
    assert_eq!(behind.seal_alone(b"r", 0, b"late"), Err(SealError::MissingKeyringVersion(2)));
    behind.keys.set_keyring(keyring.clone());
    let late = behind.seal_alone(b"r", 0, b"late").unwrap();
    assert_eq!(keyring_versions(&*ledger.store), Ok(BTreeMap::from([(2, 3)])));

    assert!(keyring.split_off(2).is_none() && keyring.split_off(1).is_some());
    let after = ledger.sealer_with(keyring).unwrap();
    assert_eq!(after.digest("id", &[b"x"]), behind.digest("id", &[b"x"]));
    assert_eq!([early, late].map(|sealed| after.unseal(b"r", 0, sealed).unwrap()), [&b"early"[..], b"late"]);
}

#[test]
fn no_key_that_is_made_during_a_rewrapping_is_left_with_the_old_version() {
    let ledger = Ledger::new();
    let (rotating, mut keyring) = (ledger.sealer(), ledger.keyring.clone());
    for _ in 0..10 {
        let version = keyring.add_version().unwrap();
        rotating.keys.set_keyring(keyring.clone());
        let (other, is_over) = (ledger.sealer_with(keyring.clone()).unwrap(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while !is_over.load(Ordering::SeqCst) {
                        other.seal_alone(b"r", 0, b"secret").unwrap();
                    }
                });
            }
            let rewrapped = rotating.keys.rewrap(version);
            is_over.store(true, Ordering::SeqCst);
            rewrapped.unwrap();
        });
        assert_eq!(keyring_versions(&*ledger.store).unwrap().into_keys().collect::<Vec<_>>(), [version]);
    }
}

#[test]
fn a_prepared_sealer_needs_no_store_and_gives_up_a_key_that_a_retired_version_wrapped() {
    let ledger = Ledger::new();
    let (sealer, mut keyring) = (ledger.sealer(), ledger.keyring.clone());
    let key_id = || sealer.seal(b"r", 0, b"body").unwrap()[2..18].to_vec();
    let before = key_id();
    keyring.add_version().unwrap();
    sealer.keys.set_keyring(keyring);
    sealer.keys.rewrap(2).unwrap();
    (0..2).for_each(|_| sealer.prepare(Some(1)).unwrap());
    assert_eq!(ledger.key_count(), 3);
    ledger.store.close().unwrap();
    assert_ne!(key_id(), before);
}

#[test]
fn keyrings_merge_unless_they_disagree_on_a_version() {
    let (mut keyring, stranger) = (Keyring::generate(), Keyring::generate());
    keyring.add_version().unwrap();
    let (whole, retired) = (keyring.fingerprints(), keyring.split_off(1).unwrap());
    (0..2).for_each(|_| keyring.merge(retired.clone()).unwrap());
    assert_ne!(stranger.fingerprints()[&1], whole[&1]);
    assert_eq!(keyring.merge(stranger), Err(KeyError::RepeatedVersion(1)));
    assert_eq!(keyring.fingerprints(), whole);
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
