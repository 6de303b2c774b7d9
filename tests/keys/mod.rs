//! Keyring rotation.
