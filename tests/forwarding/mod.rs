//! Tenants, routes and sending.

mod access;
mod crashes;
mod editing;
mod pacing;
mod pull;
mod replays;
mod requests;
mod roles;
mod routes;
mod sdks;
pub mod setup;
mod tenants;
