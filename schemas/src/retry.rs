//! What becomes of a send after a try. This is the only owner of retries.

use crate::delivery::Send;
use crate::event::SendStatus;
use crate::limits::LONGEST_RETRY_AFTER;
use crate::settings::{RetryOn, Target};
use crate::{Span, Time};

/// The reason given when a target that is not idempotent may or may not have taken a delivery.
pub const OUTCOME_UNKNOWN: &str = "outcome_unknown";

/// A try that the target did not take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Miss {
    pub category: &'static str,
    pub status: Option<u16>,
    pub is_transient: bool,
    /// No answer came, but the request may have arrived.
    pub may_have_arrived: bool,
    pub retry_after: Option<Span>,
    /// It says nothing about this delivery, which waits this long and keeps its place in the schedule.
    pub excused_for: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequel {
    pub outcome: SendStatus,
    pub category: &'static str,
    pub next_at: Option<Time>,
}

/// `charged` is how many earlier tries used up a step of the schedule, and `jitter` is a random number from 0 to 1.
pub fn after_miss(target: &Target, charged: u32, miss: &Miss, now: Time, jitter: f64) -> Sequel {
    if miss.may_have_arrived && !target.idempotent {
        return Sequel { outcome: SendStatus::Failed, category: OUTCOME_UNKNOWN, next_at: None };
    }
    let is_asked_for = target.retry_on.0.iter().any(|wanted| match wanted {
        RetryOn::Status(status) => miss.status == Some(*status),
        RetryOn::Category(category) => category == miss.category,
    });
    let scheduled = target.retry.get(charged as usize).filter(|_| miss.is_transient || is_asked_for);
    let wait = miss.excused_for.or(scheduled.map(|wait| jittered(*wait, jitter)));
    let next_at = wait.map(|wait| now + wait.max(miss.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)));
    let outcome = if next_at.is_some() { SendStatus::Pending } else { SendStatus::Failed };
    Sequel { outcome, category: miss.category, next_at }
}

/// Jitter only lengthens a wait, so that the schedule's total is a promise.
fn jittered(wait: Span, jitter: f64) -> Span {
    Span(wait.0 + (wait.0 as f64 * jitter / 5.0) as u64)
}

/// A time further off than any wait that the send can have been given came from a clock that was ahead, and is void.
pub fn is_due(target: &Target, send: &Send, now: Time) -> bool {
    let step = send.charged.checked_sub(1).and_then(|step| target.retry.get(step as usize));
    let longest_wait = match send.tries {
        0 => Span(0),
        _ => step.map_or(Span(0), |wait| jittered(*wait, 1.0)).max(LONGEST_RETRY_AFTER),
    };
    send.due <= now || send.due.is_ahead_of(now + longest_wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRANSIENT: Miss = Miss {
        category: "server_error",
        status: Some(503),
        is_transient: true,
        may_have_arrived: false,
        retry_after: None,
        excused_for: None,
    };
    const CONFLICT: Miss = Miss { category: "client_error", status: Some(409), is_transient: false, ..TRANSIENT };

    fn wait(settings: &str, charged: u32, miss: Miss, jitter: f64) -> Result<u64, &'static str> {
        let sequel = after_miss(&serde_json::from_str(settings).unwrap(), charged, &miss, Time(0), jitter);
        assert_eq!(sequel.outcome == SendStatus::Pending, sequel.next_at.is_some());
        sequel.next_at.map(|at| at.0).ok_or(sequel.category)
    }

    #[test]
    fn transient_failures_follow_the_schedule_to_its_end() {
        assert_eq!(wait("{}", 0, TRANSIENT, 0.0), Ok(5_000));
        assert_eq!(wait("{}", 0, TRANSIENT, 1.0), Ok(6_000));
        assert_eq!(wait("{}", 9, TRANSIENT, 0.0), Ok(86_400_000));
        assert_eq!(wait("{}", 10, TRANSIENT, 0.0), Err("server_error"));
    }

    #[test]
    fn other_failures_are_retried_only_when_asked_for() {
        assert_eq!(wait("{}", 0, CONFLICT, 0.0), Err("client_error"));
        assert_eq!(wait(r#"{"retry_on":[404]}"#, 0, CONFLICT, 0.0), Err("client_error"));
        assert_eq!(wait(r#"{"retry_on":409}"#, 0, CONFLICT, 0.0), Ok(5_000));
        assert_eq!(wait(r#"{"retry_on":["client_error"]}"#, 0, CONFLICT, 0.0), Ok(5_000));
    }

    #[test]
    fn retry_after_lengthens_a_wait_up_to_its_bound() {
        for (asked, expected) in [(1, 5_000), (60, 60_000), (3_600, 3_600_000), (3_601, 3_600_000)] {
            assert_eq!(wait("{}", 0, Miss { retry_after: Some(Span::seconds(asked)), ..TRANSIENT }, 0.0), Ok(expected));
        }
    }

    #[test]
    fn an_unknown_outcome_ends_a_send_that_is_not_idempotent() {
        let timeout = Miss { category: "timeout", status: None, may_have_arrived: true, ..TRANSIENT };
        assert_eq!(wait("{}", 0, timeout, 0.0), Ok(5_000));
        assert_eq!(wait(r#"{"idempotent":false}"#, 0, timeout, 0.0), Err(OUTCOME_UNKNOWN));
        assert_eq!(wait(r#"{"idempotent":false}"#, 0, TRANSIENT, 0.0), Ok(5_000));
    }

    #[test]
    fn an_excused_miss_outlasts_the_schedule() {
        assert_eq!(wait(r#"{"retry":[]}"#, 3, Miss { excused_for: Some(Span(700)), ..CONFLICT }, 1.0), Ok(700));
    }
}
