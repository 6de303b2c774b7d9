//! Routing and sending. Each queue with work in it has a lane, and a tenant's actor runs the tenant's lanes.

mod chat;
mod connection;
mod courier;
mod dispatch;
mod explanation;
mod health;
mod kit;
mod picker;
mod pull;
mod rehearsal;
mod roster;
mod router;
mod routes;
mod sender;
mod tenant;
mod tries;
mod vitals;

pub(crate) use chat::send_notices;
pub use connection::{ConnectionView, Link};
pub(crate) use courier::Courier;
pub(crate) use dispatch::Dispatch;
pub use explanation::Explanation;
pub use health::{Act, Health};
pub(crate) use kit::is_reserved_header;
pub use pull::{Leased, Settlement};
pub use rehearsal::{Rehearsal, Rehearsed};
pub(crate) use tenant::TenantActor;
