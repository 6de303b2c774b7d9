use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::Span;
use crate::limits::CLOCK_SKEW;

/// An instant, written as RFC 3339 in UTC with milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub u64);

impl Time {
    pub fn seconds(self) -> i64 {
        (self.0 / 1000) as i64
    }

    /// By more than two clocks may differ.
    pub fn is_ahead_of(self, other: Self) -> bool {
        self - other > CLOCK_SKEW
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub for Time {
    type Output = Span;

    /// Zero when `earlier` is in fact later, as after a step of the clock.
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        let instant = Timestamp::from_millisecond(self.0 as i64).unwrap_or(Timestamp::MAX);
        PRINTER.print_timestamp(&instant, jiff::fmt::StdFmtWrite(formatter)).map_err(|_| fmt::Error)
    }
}

impl FromStr for Time {
    type Err = String;

    /// RFC 3339, or a date alone, which is midnight in UTC. A time of day without an offset is ambiguous.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let instant = match text.len() {
            10 => format!("{text}T00:00:00Z").parse::<Timestamp>(),
            _ => text.parse(),
        };
        instant
            .map(|instant| Self(instant.as_millisecond().max(0) as u64))
            .map_err(|_| format!("{text:?} is not an RFC 3339 time with an offset, such as 2027-01-02T08:00:00Z"))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            crate::text::parse(deserializer, "an RFC 3339 time")
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in ["2027-01-02T00:00:00Z", "2027-01-02", "2027-01-02t01:00:00+01:00", "2027-01-02 00:00:00.000Z"] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2027-01-02T00:00:00.000Z", "{text}");
        }
    }

    #[test]
    fn ambiguous_times_are_refused() {
        for text in ["2027-01-02T08:00:00", "01/02/2027", "1798876800", ""] {
            assert!(text.parse::<Time>().unwrap_err().contains("RFC 3339"), "{text}");
        }
    }
}
