//! The queues that pending work stands in. They are derived from deliveries, never written directly.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Key, Position, Text, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Queue {
    pub tenant: Text,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    /// Deliveries that wait to be routed, in the order they came.
    Route,
    /// Sends to one target, by when they are due.
    Send { target: Text, generation: Position },
    /// Those of one target's sends that share an ordering key. Only the first may go.
    Turn { generation: Position, key: Key },
}

impl Queue {
    pub fn routing(tenant: &Text) -> Self {
        Self { tenant: tenant.clone(), step: Step::Route }
    }

    pub fn sending(tenant: &Text, target: &Text, generation: Position) -> Self {
        Self { tenant: tenant.clone(), step: Step::Send { target: target.clone(), generation } }
    }

    pub fn turn(tenant: &Text, generation: Position, key: Key) -> Self {
        Self { tenant: tenant.clone(), step: Step::Turn { generation, key } }
    }

    pub fn target(&self) -> Option<&Text> {
        match &self.step {
            Step::Send { target, .. } => Some(target),
            Step::Route | Step::Turn { .. } => None,
        }
    }

    /// Whether something works through it. A `Turn` is only consulted.
    pub fn is_worked(&self) -> bool {
        !matches!(self.step, Step::Turn { .. })
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Step::Route => write!(formatter, "{}", self.tenant),
            Step::Send { target, generation } => write!(formatter, "{}/{target}@{generation}", self.tenant),
            Step::Turn { generation, key } => write!(formatter, "{}/{generation}#{key}", self.tenant),
        }
    }
}

/// A place in a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub due: Time,
    /// The position of the event that queued the work.
    pub since: Position,
}

impl Slot {
    /// A place that only the order of arrival decides.
    pub fn in_order(since: Position) -> Self {
        Self { due: Time(0), since }
    }

    pub fn successor(self) -> Self {
        Self { since: self.since + 1, ..self }
    }
}
