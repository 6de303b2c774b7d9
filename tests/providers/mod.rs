//! The catalog over real HTTP, `diagnose` and hints.
