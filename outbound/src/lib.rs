//! The one HTTP client: every request is bounded in time and size, and goes only where its policy allows.

mod circuit;
mod client;
mod connector;
mod failure;
mod guard;
mod hints;
mod redirect;
mod trust;

pub use circuit::{Admission, Circuit, CircuitChange, CircuitState, Signal, Ticket};
pub use client::{Client, Policy, Streaming, Truncated};
pub use failure::{Category, Failure};
pub use guard::{UrlError, check_url, is_public};
pub use hints::Hints;
pub use trust::PolicyError;
