//! What is really in the folder or the bucket after erasures, rewrappings and sweeps.

use std::fs;

use hookledger_contract::samples::*;
use hookledger_stand_in::Fault;
use hookledger_store::*;

use crate::support::{LEDGER, Place};

macro_rules! in_both_places {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn in_a_folder() {
                super::$name(super::Place::on_a_stand_in());
            }

            #[test]
            #[ignore = "needs SeaweedFS"]
            fn in_s3() {
                super::$name(super::Place::on_a_stand_in().with_s3());
            }
        }
    )*};
}

in_both_places!(erased_bytes_are_gone, old_wrappings_are_gone, an_orphan_is_swept_only_once_it_cannot_land);

fn erased_bytes_are_gone(place: Place) {
    let store = place.open();
    append(&*store, 2);
    assert!(place.holds("<body of 1>"));
    store.erase(&[id(1, 1)]).unwrap();
    assert!(!place.holds("<body of 1>") && place.holds("<envelope of 1>") && place.holds("<body of 2>"));
    store.erase(&[id(2, 1), id(1, 0), id(2, 0)]).unwrap();
    assert_eq!(place.objects("parts").into_iter().map(|(_, bytes)| bytes.len()).collect::<Vec<_>>(), [0]);
    assert_eq!(place.open().part(id(2, 0)), Ok(Part::Erased));
}

fn old_wrappings_are_gone(place: Place) {
    let store = place.open();
    store.add_key(KeyId([1; 16]), b"the old wrapping").unwrap();
    store.put_keys(&[(KeyId([1; 16]), b"the new wrapping".to_vec())]).unwrap();
    assert!(place.holds("the new wrapping") && !place.holds("the old wrapping"));
}

fn an_orphan_is_swept_only_once_it_cannot_land(place: Place) {
    let sweeper = place.open();
    let delay = |head, batch: &[Entry]| {
        place.server().inject(LEDGER, &[Fault::Delay]);
        assert!(matches!(place.open().append(head, batch, Space::Ordinary), Err(AppendError::Unknown(_))));
        sweep_all_round(&*sweeper);
    };
    append(&*sweeper, 3);
    delay(3, &[entry(4), entry(5)]);
    place.server().commit_delayed();
    sweep_all_round(&*sweeper);
    assert_holds(&*sweeper, 5);

    delay(5, &[Entry { line: b"{}".to_vec(), parts: vec![b"the loser's part".to_vec()] }]);
    assert!(place.holds("the loser's part"));
    append(&*sweeper, 1);
    place.server().commit_delayed();
    sweeper.sharing().unwrap().sweep().unwrap();
    assert!(!place.holds("the loser's part"));
    assert_holds(&*place.open(), 6);
}

fn sweep_all_round(store: &dyn Store) {
    (0..120).for_each(|_| store.sharing().unwrap().sweep().unwrap());
}

#[test]
fn orphans_and_drafts_that_come_late_are_swept_in_every_folder() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    store.append(0, &vec![Entry::default(); 9_998], Space::Ordinary).unwrap();
    (0..2).for_each(|_| append(&*store, 2));
    store.sharing().unwrap().sweep().unwrap();
    let mut landed = place.objects("parts");
    let name =
        |first: u64, suffix| format!("{}/parts/{}/{first:020}-{:032x}.{suffix}", place.sealed, first / 10_000, 7);
    for path in [name(1, "0"), name(9_999, "0#1"), name(10_000, "lines"), name(10_002, "3")] {
        fs::write(path, "late").unwrap();
    }
    sweep_all_round(&*store);
    let mut left = place.objects("parts");
    [&mut landed, &mut left].into_iter().for_each(|objects| objects.sort());
    assert_eq!(left, landed);
}

#[test]
fn an_erasure_takes_the_draft_that_a_crash_left() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    append(&*store, 2);
    let (path, bytes) = place.objects("parts").remove(0);
    fs::write(format!("{}#1", path.display()), bytes).unwrap();
    store.erase(&[id(1, 1)]).unwrap();
    assert!(!place.holds("<body of 1>"));
}

#[test]
fn a_batch_takes_one_object_and_is_read_from_memory_afterwards() {
    let place = Place::in_a_folder();
    let store = place.open();
    append(&*store, 500);
    let [(path, _)] = &place.objects("parts")[..] else { panic!("not one object") };
    fs::remove_file(path).unwrap();
    assert_holds(&*store, 500);
    assert_eq!(place.open().part(id(1, 0)), Err(StoreError::DamagedPart(id(1, 0))), "a loss is not an erasure");
}

#[test]
fn erasing_a_neighbour_does_not_hide_damage() {
    let place = Place::in_a_folder();
    append(&*place.open(), 2);
    let (path, mut bytes) = place.objects("parts").remove(0);
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
    let store = place.open();
    store.erase(&[id(1, 0)]).unwrap();
    assert_eq!(store.part(id(2, 1)), Err(StoreError::DamagedPart(id(2, 1))));
    assert_holds_except(&*store, 2, &[id(1, 0), id(2, 1)]);
}

#[test]
fn a_folder_that_is_no_longer_mounted_is_an_outage() {
    let place = Place::in_a_folder();
    append(&*place.open(), 2);
    let (store, away) = (place.open(), format!("{}-away", place.sealed));
    fs::rename(&place.sealed, &away).unwrap();
    assert!(matches!(try_append(&*store, 2, 2, Space::Ordinary), Err(AppendError::Failed(_))));
    let errors = [store.part(id(1, 0)).err(), store.erase(&[id(1, 0)]).err(), store.key_ids().err()];
    assert!(errors.iter().all(|error| matches!(error, Some(StoreError::Unavailable(_)))), "{errors:?}");
    fs::rename(&away, &place.sealed).unwrap();
    append(&*store, 2);
    assert_holds(&*store, 4);
}
