//! Copying a ledger into another store.
