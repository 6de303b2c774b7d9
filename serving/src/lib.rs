//! Accepts HTTP connections and reads their bodies within bounds.

mod activity;
mod address;
mod body;
mod connection;
mod limits;
mod listener;
mod scale;
mod share;
mod shutdown;
mod socket;

pub use address::client_address;
pub use body::{BodyBudget, BodyError, holding};
pub use limits::{BodyLimits, ConnectionLimits};
pub use listener::{bind, serve};
pub use share::Room;
pub use shutdown::Shutdown;
