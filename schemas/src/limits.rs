//! The limits that decisions depend on. `docs/limits.md` lists them for users.

use crate::{Rate, Size, Span};

pub const BODY: Size = Size(32 << 20);
/// The most that a source's `max_body` may be.
pub const LARGEST_BODY: Size = Size(128 << 20);
pub const DEDUP_WINDOW: Span = Span::days(90);
pub const NONCE_WINDOW: Span = Span::minutes(10);
pub const VARIANTS: usize = 3;
/// A longer id is sealed like one that a sender chose.
pub const CLEAR_ID_BYTES: usize = 256;
pub const NAME_BYTES: usize = 64;
pub const SECRETS: usize = 8;
pub const TARGETS_PER_ROUTE: usize = 64;
pub const RETRIES: usize = 100;
/// The replays, and the erasures, kept for each tenant and for the deployment. The oldest that has ended makes room.
pub const JOBS: usize = 100;
/// For each tenant, and for the deployment.
pub const MEMBERS: usize = 1000;
pub const INVITATIONS: usize = 100;
pub const HOLDS: usize = 1000;
pub const REASON_BYTES: usize = 1024;
/// Failed and unknown deliveries are kept at least this long unless `unresolved` is set.
pub const UNRESOLVED: Span = Span::days(90);
/// How far the clocks of two nodes may differ.
pub const CLOCK_SKEW: Span = Span::minutes(1);
pub const LONGEST_SPAN: Span = Span::days(36_500);

pub const SEND_TIMEOUT: Span = Span::seconds(30);
pub const LONGEST_SEND_TIMEOUT: Span = Span::minutes(5);
pub const CONCURRENCY: u32 = 16;
pub const HIGHEST_CONCURRENCY: u32 = 256;
pub const LONGEST_RETRY_AFTER: Span = Span::hours(1);
pub const OVERDUE_AFTER: Span = Span::minutes(5);

pub const TENANT_RATE: Rate = Rate::per_second(1_000);
/// A tenant may send this much of its rate at once.
pub const TENANT_BURST: Span = Span::seconds(10);
pub const TENANT_PENDING_BYTES: Size = Size(10 << 30);
pub const TENANT_OBJECTS: u32 = 1_000;
pub const TENANT_STREAMS: u32 = 100;
