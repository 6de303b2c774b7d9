use jiff::Timestamp;

/// How a signed time is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds,
    Milliseconds,
    Rfc3339,
}

impl Unit {
    pub const NAMED: [(&str, Self); 3] =
        [("seconds", Self::Seconds), ("milliseconds", Self::Milliseconds), ("rfc3339", Self::Rfc3339)];

    pub fn to_seconds(self, text: &[u8]) -> Option<i64> {
        let text = str::from_utf8(text).ok()?;
        match self {
            Self::Seconds => text.parse().ok(),
            Self::Milliseconds => text.parse().ok().map(|milliseconds: i64| milliseconds / 1000),
            Self::Rfc3339 => text.parse().ok().map(Timestamp::as_second),
        }
    }

    pub fn write(self, seconds: i64) -> String {
        match self {
            Self::Seconds => seconds.to_string(),
            Self::Milliseconds => format!("{seconds}000"),
            Self::Rfc3339 => Timestamp::from_second(seconds).unwrap_or_default().to_string(),
        }
    }
}
