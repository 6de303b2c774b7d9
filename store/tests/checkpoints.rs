//! The file of checkpoints.

use hookledger_store::*;

use crate::support::*;

#[test]
fn any_size_is_found() {
    let folder = closed_log(small(), 1);
    let store = open(folder.path(), small());
    (1..=70).for_each(|number| store.add_checkpoint(&checkpoint(number * 2)).unwrap());
    for below in 0..=142 {
        let sizes = (1..=70).rev().map(|number| number * 2).filter(|&size| size < below);
        assert_eq!(store.checkpoints(below, 3).unwrap(), sizes.take(3).map(checkpoint).collect::<Vec<_>>());
    }
}

#[test]
fn a_torn_write_is_passed_over_and_damage_is_named() {
    let folder = closed_log(small(), 1);
    let file = folder.path().join("checkpoints");
    open(folder.path(), small()).add_checkpoint(&checkpoint(1)).unwrap();
    overwrite(&file, length(&file), &[7; 100]);
    let store = open(folder.path(), small());
    store.add_checkpoint(&checkpoint(2)).unwrap();
    assert_eq!(store.checkpoints(u64::MAX, 9).unwrap(), [checkpoint(2), checkpoint(1)]);

    flip(&file, find(&file, b"<note of 1>").unwrap());
    assert!(matches!(store.checkpoints(2, 1), Err(StoreError::Damaged { file: named, .. }) if named == file));
}
