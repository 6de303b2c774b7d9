//! The catalog over real HTTP, `diagnose` and hints.

mod every;
mod formats;
mod handshakes;
mod hints;
mod receiving;
mod sdks;
mod signing;
mod vectors;
