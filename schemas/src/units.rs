//! Lengths of time, sizes and rates, as people write them in settings.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use utoipa::ToSchema;

use crate::limits::LONGEST_SPAN;
use crate::text::serde_as_text;

/// A length of time such as `500ms`, `30s` or `90d`. A bare number is seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, example = "30s")]
pub struct Span(pub u64);

impl Span {
    pub const fn seconds(count: u64) -> Self {
        Self(count * 1000)
    }

    pub const fn minutes(count: u64) -> Self {
        Self::seconds(count * 60)
    }

    pub const fn hours(count: u64) -> Self {
        Self::minutes(count * 60)
    }

    pub const fn days(count: u64) -> Self {
        Self::hours(count * 24)
    }

    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        refuse_lone_unit(text, 'M')?;
        let mut spelled = text.trim().to_ascii_lowercase();
        if spelled.parse::<f64>().is_ok() {
            spelled.push('s');
        }
        spelled
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
            .ok()
            .and_then(|duration| Duration::try_from(duration).ok())
            .map(Self::from)
            .filter(|span| *span <= LONGEST_SPAN)
            .ok_or_else(|| format!("{text:?} is not a length of time such as \"500ms\", \"30s\", \"12h\" or \"90d\""))
    }
}

/// For a letter that may stand for minutes or for months.
pub(crate) fn refuse_lone_unit(text: &str, letter: char) -> Result<(), String> {
    match text.trim().strip_suffix(letter).is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
        true => Err(format!("{text:?} may mean minutes or months: write minutes as \"min\", and months as days")),
        false => Ok(()),
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        write_in_largest_unit(formatter, self.0, &units)
    }
}

serde_as_text!(Span, "a length of time such as \"30s\"");

/// A number of bytes such as `1024`, `25MB` or `32MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, example = "32MiB")]
pub struct Size(pub u64);

const SIZE_UNITS: [(u64, &str); 9] = [
    (1 << 40, "TiB"),
    (1_000_000_000_000, "TB"),
    (1 << 30, "GiB"),
    (1_000_000_000, "GB"),
    (1 << 20, "MiB"),
    (1_000_000, "MB"),
    (1 << 10, "KiB"),
    (1_000, "KB"),
    (1, "B"),
];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(|letter: char| letter.is_alphabetic()).unwrap_or(text.len()));
        let unit = if unit.is_empty() { "B" } else { unit.trim() };
        let factor = SIZE_UNITS.iter().find(|(_, name)| name.eq_ignore_ascii_case(unit));
        match (number.trim().parse::<f64>(), factor) {
            (Ok(number), Some((factor, _))) if number >= 0.0 => Ok(Self((number * *factor as f64) as u64)),
            _ => Err(format!("{text:?} is not a size such as 1024, \"25MB\" or \"32MiB\"")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_in_largest_unit(formatter, self.0, &SIZE_UNITS)
    }
}

serde_as_text!(Size, "a size such as \"32MiB\"");

/// So many in a length of time, such as `10/s` or `600/m`. A bare number is per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    per: Span,
}

impl Rate {
    pub const fn new(count: u32, per: Span) -> Self {
        Self { count, per }
    }

    pub const fn per_second(count: u32) -> Self {
        Self::new(count, Span::seconds(1))
    }

    /// The time between two at an even pace.
    pub fn interval_micros(self) -> u64 {
        self.per.0 * 1000 / u64::from(self.count)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, per) = text.split_once('/').map_or((text, "s"), |(count, per)| (count, per.trim()));
        let one = if per.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
        match (count.trim().parse(), format!("{one}{per}").parse::<Span>()) {
            (Ok(count @ 1..), Ok(per @ Span(1..))) => Ok(Self { count, per }),
            _ => Err(format!("{text:?} is not a rate above zero such as 10, \"10/s\" or \"30/m\"")),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = self.per.to_string();
        let unit = per.strip_prefix('1').filter(|rest| rest.starts_with(char::is_alphabetic));
        write!(formatter, "{}/{}", self.count, unit.unwrap_or(&per))
    }
}

serde_as_text!(Rate, "a rate such as \"10/s\"");

fn write_in_largest_unit(formatter: &mut fmt::Formatter<'_>, value: u64, units: &[(u64, &str)]) -> fmt::Result {
    let fits = units.iter().find(|(factor, _)| value >= *factor && value.is_multiple_of(*factor));
    let (factor, name) = fits.unwrap_or(&units[units.len() - 1]);
    write!(formatter, "{}{name}", value / factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T: FromStr<Err = String> + fmt::Display>(good: &[(&str, &str)], bad: &[&str]) {
        for (text, canonical) in good {
            assert_eq!(text.parse::<T>().unwrap().to_string(), *canonical);
            assert_eq!(canonical.parse::<T>().unwrap().to_string(), *canonical);
        }
        for text in bad {
            assert!(text.parse::<T>().is_err(), "{text}");
        }
    }

    #[test]
    fn spans() {
        let good = [("2m", "2m"), ("1h30m", "90m"), ("24H", "1d"), ("1 day", "1d"), ("300", "5m"), ("0.5", "500ms")];
        check::<Span>(&good, &["", "-5s", "1 month", "6M", "soon", "36501d"]);
    }

    #[test]
    fn a_lifetime_spells_its_minutes_out() {
        let good = [("90 min", "90min"), ("1h30m", "90min"), ("500ms", "500ms"), ("180d", "180d")];
        check::<crate::settings::Lifetime>(&good, &["6m", "6M", "6 m", "6mo"]);
    }

    #[test]
    fn sizes() {
        check::<Size>(
            &[("1024", "1KiB"), ("25 mb", "25MB"), ("1.5MiB", "1536KiB"), ("0", "0B")],
            &["", "-1", "5 bits"],
        );
    }

    #[test]
    fn rates() {
        check::<Rate>(&[("10", "10/s"), ("30/min", "30/m"), ("5 / 10s", "5/10s")], &["0", "1/0s", "fast", "-1"]);
    }
}
