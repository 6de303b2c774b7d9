//! The catalog over real HTTP, `diagnose` and hints.

mod formats;
mod sdks;
