//! The event log, sealed storage and the keyring
