//! The one place that reads the wall clock.

use std::time::{SystemTime, UNIX_EPOCH};

use hookledger_schemas::{Span, Time};

pub fn now() -> Time {
    let of_the_system = || Time(0) + Span::from(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
    crate::host::simulated().map_or_else(of_the_system, |host| host.now())
}
