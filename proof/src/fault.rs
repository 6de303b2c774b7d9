use std::fmt;

use hookledger_schemas::Position;
use serde::Serialize;

/// Why a check failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// The first bad event is at `first`, at `last` or between them. None if the fault is not in the events.
    pub first: Option<Position>,
    pub last: Option<Position>,
    pub cause: String,
}

impl Fault {
    pub fn new(cause: impl ToString) -> Self {
        Self { first: None, last: None, cause: cause.to_string() }
    }

    pub fn at(position: Position, cause: impl ToString) -> Self {
        Self::within(position, position, cause)
    }

    pub fn within(first: Position, last: Position, cause: impl ToString) -> Self {
        Self { first: Some(first), last: Some(last), cause: cause.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first.zip(self.last) {
            Some((first, last)) if first == last => write!(formatter, "at position {first}: ")?,
            Some((first, last)) => write!(formatter, "within positions {first} to {last}: ")?,
            None => {}
        }
        formatter.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}
