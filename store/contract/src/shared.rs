//! What a store that nodes share must do besides, with several handles open at once.

use std::time::Duration;

use hookledger_store::*;
use uuid::Uuid;

use crate::Open;
use crate::samples::*;
use crate::single::assert_one_append_lands;

pub fn nodes_may_open_an_empty_store_at_once(open: Open) {
    let stores = race(&[(); 3], |_, ()| open());
    stores.iter().for_each(|store| append(&**store, 2));
    stores.iter().for_each(|store| assert_holds(&**store, 6));
}

pub fn each_sees_at_once_what_another_did(open: Open) {
    let (first, second) = (open(), open());
    assert_eq!(second.part(id(1, 0)), Ok(Part::Missing));
    append(&*first, 5);
    assert_eq!(second.read(4, 1).unwrap()[0].line, entry(5).line);
    assert_holds(&*second, 5);
    first.erase(&[id(1, 1)]).unwrap();
    assert_eq!(second.part(id(1, 1)), Ok(Part::Erased));

    let key = KeyId([1; 16]);
    assert_eq!(second.key(key), Ok(None));
    for wrapped in [b"old", b"new"] {
        first.put_keys(&[(key, wrapped.to_vec())]).unwrap();
        assert_eq!(second.key(key), Ok(Some(wrapped.to_vec())));
    }
    first.add_checkpoint(&checkpoint(4)).unwrap();
    second.add_checkpoint(&checkpoint(3)).unwrap();
    assert_eq!(second.checkpoints(u64::MAX, 5), Ok(vec![checkpoint(4)]));
}

pub fn followers_see_the_appends_of_others(open: Open) {
    let stores = [open(), open()];
    let followers = stores.each_ref().map(|store| store.follow());
    for round in 1..=4 {
        append(&*stores[round % 2], 3);
        wait_until("both follow", || followers.iter().all(|follower| *follower.borrow() == 3 * round as u64));
    }
}

pub fn an_append_behind_another_node_is_a_conflict(open: Open) {
    let (first, second) = (open(), open());
    append(&*first, 2);
    assert_eq!(second.append(0, &[], Space::Ordinary), Err(AppendError::Conflict));
    assert_eq!(second.append(0, &rival_batch(1, 0, 4), Space::Ordinary), Err(AppendError::Conflict));
    try_append(&*second, 2, 3, Space::Ordinary).unwrap();
    assert_eq!(first.append(2, &[], Space::Ordinary), Err(AppendError::Conflict));
    assert_holds(&*first, 5);
}

pub fn one_of_the_racing_nodes_lands(open: Open) {
    let stores = [open(), open(), open()];
    (0..10).for_each(|_| assert_one_append_lands(&stores));
}

pub fn nodes_that_contend_all_make_progress(open: Open) {
    const APPENDS: usize = 25;
    let stores = [open(), open(), open()];
    let landed = race(&stores, |rival, store| {
        let append_one = |_| {
            loop {
                let head = store.head().unwrap();
                match store.append(head, &rival_batch(rival, head, 1), Space::Ordinary) {
                    Ok(()) => return head,
                    Err(AppendError::Conflict) => store.sharing().unwrap().wait_for_turn(),
                    Err(error) => panic!("{error}"),
                }
            }
        };
        (0..APPENDS).map(append_one).collect::<Vec<_>>()
    });
    let entries = entries_after(&*stores[0], 0);
    assert_eq!(entries.len(), APPENDS * stores.len());
    for (rival, heads) in landed.into_iter().enumerate() {
        heads.into_iter().for_each(|head| assert_eq!(entries[head as usize], rival_batch(rival, head, 1)[0]));
    }
}

pub fn a_turn_that_is_not_used_lapses(open: Open) {
    let (idle, busy) = (open(), open());
    idle.sharing().unwrap().wait_for_turn();
    append(&*busy, 1);
    busy.sharing().unwrap().wait_for_turn();
    append(&*busy, 1);
    append(&*idle, 1);
    assert_holds(&*busy, 3);
}

pub fn all_nodes_read_the_board(open: Open) {
    let (first, second) = (open(), open());
    let (one, two) = (Uuid::from_u128(1), Uuid::from_u128(2));
    let set = |store: &dyn Store, node, presence| store.sharing().unwrap().set_presence(node, presence).unwrap();
    let assert_board = |expected: &[(Uuid, &[u8])]| {
        for store in [&first, &second] {
            let mut board = store.sharing().unwrap().presences().unwrap();
            board.sort();
            assert_eq!(board, expected.iter().map(|(node, bytes)| (*node, bytes.to_vec())).collect::<Vec<_>>());
        }
    };
    assert_board(&[]);
    set(&*first, one, Some(b"here"));
    set(&*second, two, Some(&[0, 255, 10]));
    set(&*first, one, Some(b"still here"));
    assert_board(&[(one, b"still here"), (two, &[0, 255, 10])]);
    set(&*second, one, None);
    set(&*second, one, None);
    assert_board(&[(two, &[0, 255, 10])]);
    set(&*first, one, Some(b"back"));
    assert_board(&[(one, b"back"), (two, &[0, 255, 10])]);
    assert_holds(&*first, 0);
}

pub fn racing_nodes_agree_on_a_key(open: Open) {
    let stores = [open(), open(), open()];
    for id in (0..10).map(|byte| KeyId([byte; 16])) {
        let kept = race(&stores, |rival, store| store.add_key(id, &[rival as u8]).unwrap());
        assert_eq!(kept, vec![stores[0].key(id).unwrap().unwrap(); 3]);
    }
}

pub fn racing_erasures_in_one_batch_all_hold(open: Open) {
    let stores = [open(), open()];
    append(&*stores[0], 20);
    let ids = |slot| (1..=20).filter(|position| position % 3 != 0).map(move |position| id(position, slot));
    race(&stores, |slot, store| ids(slot as u8).for_each(|id| store.erase(&[id]).unwrap()));
    ids(0).chain(ids(1)).for_each(|id| assert_eq!(stores[0].part(id), Ok(Part::Erased)));
}

pub fn sweeping_leaves_what_landed(open: Open) {
    let (first, second) = (open(), open());
    for head in (0..20).step_by(4) {
        append(&*first, 4);
        assert_eq!(second.append(head, &rival_batch(1, head, 6), Space::Ordinary), Err(AppendError::Conflict));
        second.sharing().unwrap().sweep().unwrap();
    }
    assert_holds(&*first, 20);
}

/// The runtime has one thread, which each call blocks, and the task makes more calls than its budget covers.
pub fn calls_may_come_from_an_async_runtime(open: Open) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (first, second) = (open(), open());
        append(&*first, 150);
        assert_holds(&*second, 150);
        let mut follower = second.follow();
        first.sharing().unwrap().wait_for_turn();
        append(&*first, 1);
        let followed = tokio::time::timeout(Duration::from_secs(60), follower.wait_for(|head| *head == 151));
        assert!(followed.await.unwrap().is_ok());
        first.close().unwrap();
    });
}

pub fn a_closed_handle_appends_nothing(open: Open) {
    let (closed, other) = (open(), open());
    append(&*closed, 1);
    closed.close().unwrap();
    assert!(matches!(try_append(&*closed, 1, 1, Space::Ordinary), Err(AppendError::Failed(_))));
    append(&*other, 1);
    assert_holds(&*other, 2);
}
