//! Moving a ledger between stores.
