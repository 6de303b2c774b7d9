//! What every back end must do. One joins by calling `contract!`, or `shared_contract!` if nodes can share it.

pub mod proxy;
pub mod samples;
pub mod shared;
pub mod single;

use std::sync::Arc;

use hookledger_store::Store;

/// Opens one more handle on a log that was empty when the case began.
pub type Open<'a> = &'a (dyn Fn() -> Arc<dyn Store> + Sync);
pub type Case = fn(Open);

/// A store that one process has to itself.
pub trait Backend: Sync {
    type Store: Store;

    /// A place with no log in it.
    fn empty() -> Self;

    /// Called again, once the earlier store is dropped, it finds the same log.
    fn open(&self) -> Self::Store;
}

pub fn run_on<B: Backend>(case: Case) {
    let backend = B::empty();
    case(&|| Arc::new(backend.open()));
}

#[macro_export]
macro_rules! contract {
    ($module:ident, $backend:ty) => {
        mod $module {
            $crate::contract!(@single [] $crate::run_on::<$backend>);
        }
    };
    (@single $attributes:tt $run:expr) => {
        $crate::contract!(
            @tests $attributes $run, single:
            starts_empty,
            keeps_what_was_appended,
            reads_from_any_position,
            refuses_a_stale_or_future_head,
            an_empty_batch_checks_the_head,
            a_repeated_append_lands_once,
            one_of_many_racing_appends_lands,
            readers_see_whole_batches_while_appends_go_on,
            followers_see_the_head,
            keeps_unusual_entries_exactly,
            an_empty_part_is_an_erased_one,
            gives_several_parts_in_the_order_asked_for,
            limits_the_parts_of_an_event,
            erases_only_what_is_named,
            adds_and_replaces_keys,
            the_first_key_added_stays,
            keeps_checkpoints_that_grow
        );
    };
    (@tests $attributes:tt $run:expr, $suite:ident: $($name:ident),*) => {
        $($crate::contract!(@test $attributes $run, $suite $name);)*
    };
    (@test [$(#[$attribute:meta])*] $run:expr, $suite:ident $name:ident) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            $run($crate::$suite::$name);
        }
    };
}

/// Both suites, with the attributes on each test. `$run` is a `fn(Case)` that makes an empty place and runs the case.
#[macro_export]
macro_rules! shared_contract {
    ($(#[$attribute:meta])* $run:path) => {
        $crate::contract!(@single [$(#[$attribute])*] $run);
        $crate::contract!(
            @tests [$(#[$attribute])*] $run, shared:
            nodes_may_open_an_empty_store_at_once,
            each_sees_at_once_what_another_did,
            followers_see_the_appends_of_others,
            an_append_behind_another_node_is_a_conflict,
            one_of_the_racing_nodes_lands,
            nodes_that_contend_all_make_progress,
            a_turn_that_is_not_used_lapses,
            all_nodes_read_the_board,
            racing_nodes_agree_on_a_key,
            racing_erasures_in_one_batch_all_hold,
            sweeping_leaves_what_landed,
            calls_may_come_from_an_async_runtime,
            a_closed_handle_appends_nothing
        );
    };
}
