//! What a response's headers say about trying again, reduced to values that are safe to store.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;

const MAX_REQUEST_ID: usize = 128;
/// Keeps a caller's arithmetic from overflowing. How long to really wait is the caller's to bound.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(u32::MAX as u64);
/// September 2001 in Unix seconds and in milliseconds. A smaller reset time is a count of seconds from now.
const EARLIEST_UNIX_SECONDS: f64 = 1e9;
const EARLIEST_UNIX_MILLISECONDS: f64 = 1e12;

const REQUEST_ID: &[&str] = &[
    "x-request-id",
    "request-id",
    "x-github-request-id",
    "x-slack-req-id",
    "x-amzn-requestid",
    "x-amz-request-id",
    "x-ms-request-id",
    "x-correlation-id",
    "cf-ray",
];
const RATE_LIMIT: &[&str] = &["ratelimit-limit", "x-ratelimit-limit", "x-rate-limit-limit"];
const RATE_REMAINING: &[&str] = &["ratelimit-remaining", "x-ratelimit-remaining", "x-rate-limit-remaining"];
const RATE_RESET: &[&str] = &["ratelimit-reset", "x-ratelimit-reset", "x-rate-limit-reset"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub retry_after: Option<Duration>,
    pub request_id: Option<String>,
    pub rate_limit: Option<u64>,
    pub rate_remaining: Option<u64>,
    /// When the budget is renewed, in Unix seconds, however the target put it.
    pub rate_reset: Option<u64>,
}

impl Hints {
    /// A value that cannot be read is left out.
    pub fn read(headers: &HeaderMap, now_seconds: i64) -> Hints {
        let now_seconds = u64::try_from(now_seconds).unwrap_or(0);
        Hints {
            retry_after: first(headers, &["retry-after"], |text| retry_after(text, now_seconds)),
            request_id: first(headers, REQUEST_ID, request_id),
            rate_limit: first(headers, RATE_LIMIT, number).map(|limit| limit as u64),
            rate_remaining: first(headers, RATE_REMAINING, number).map(|remaining| remaining as u64),
            rate_reset: first(headers, RATE_RESET, number).map(|reset| unix_seconds(reset, now_seconds)),
        }
    }
}

fn first<T>(headers: &HeaderMap, names: &[&str], parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    // A response has few headers, so comparing their names costs less than hashing ours.
    names.iter().find_map(|wanted| {
        let (_, value) = headers.iter().find(|(name, _)| name.as_str() == *wanted)?;
        parse(value.to_str().ok()?.trim())
    })
}

/// Fractions are usual, and so is a policy after the number: `100, 100;w=60`.
fn number(text: &str) -> Option<f64> {
    text.split([',', ';']).next()?.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn retry_after(text: &str, now_seconds: u64) -> Option<Duration> {
    if let Some(seconds) = number(text) {
        return Some(Duration::from_secs_f64(seconds.min(LONGEST_RETRY_AFTER.as_secs_f64())));
    }
    let date = httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(date.saturating_sub(Duration::from_secs(now_seconds)).min(LONGEST_RETRY_AFTER))
}

fn unix_seconds(reset: f64, now_seconds: u64) -> u64 {
    match reset {
        ..EARLIEST_UNIX_SECONDS => now_seconds + reset.ceil() as u64,
        EARLIEST_UNIX_SECONDS..EARLIEST_UNIX_MILLISECONDS => reset.ceil() as u64,
        _ => (reset / 1000.0).ceil() as u64,
    }
}

/// It goes into the log for good, so what does not look like an id is left out whole.
fn request_id(text: &str) -> Option<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:=/+".contains(&byte));
    (is_plain && !text.is_empty()).then(|| text[..text.len().min(MAX_REQUEST_ID)].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Friday, 15 January 2027, 08:00:00 UTC.
    const NOW: u64 = 1_800_000_000;

    fn read(name: &'static str, value: &str) -> Hints {
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        Hints::read(&headers, NOW as i64)
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        for (value, milliseconds) in [
            ("120", Some(120_000)),
            ("1.5", Some(1_500)),
            ("Fri, 15 Jan 2027 08:01:00 GMT", Some(60_000)),
            ("Friday, 15-Jan-27 08:01:00 GMT", Some(60_000)),
            ("Fri Jan 15 08:01:00 2027", Some(60_000)),
            ("Fri, 15 Jan 2027 07:00:00 GMT", Some(0)),
            ("99999999999999999999999", Some(LONGEST_RETRY_AFTER.as_millis())),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            assert_eq!(read("retry-after", value).retry_after.map(|wait| wait.as_millis()), milliseconds, "{value}");
        }
    }

    #[test]
    fn rate_budgets_are_read_in_their_usual_spellings() {
        assert_eq!(read("ratelimit-limit", "100, 100;w=60").rate_limit, Some(100));
        assert_eq!(read("x-rate-limit-remaining", "0").rate_remaining, Some(0));
        assert_eq!(read("x-ratelimit-limit", "many"), Hints::default());
        for value in ["30", "1800000030", "1800000029.25", "1800000030000"] {
            assert_eq!(read("x-ratelimit-reset", value).rate_reset, Some(NOW + 30), "{value}");
        }
    }

    #[test]
    fn a_request_id_is_short_and_plain() {
        assert_eq!(read("x-github-request-id", "C0DE:1F-a_b").request_id.unwrap(), "C0DE:1F-a_b");
        assert_eq!(read("request-id", "ann@example.com").request_id, None);
        assert_eq!(read("x-request-id", &"a".repeat(129)).request_id.unwrap(), "a".repeat(128));
        assert_eq!(read("x-request-id", "<>").request_id, None);
    }
}
