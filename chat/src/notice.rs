//! Summaries and alerts: one line for each event of the log.

use hookledger_schemas::event::{Data, Event, Received, TrustMode};

use crate::message::*;
use crate::text::line;

/// As many of the longest lines as every platform has room for.
pub const NOTICE_LINES: usize = 10;
const EVENT_NAME: usize = 40;

impl Message {
    /// `unlisted` counts further events that get no line.
    pub fn notice(tenant: &str, events: &[Event], unlisted: u64) -> Self {
        let (title, color) = match events.first().map(|event| &event.data) {
            Some(Data::DeliveryReceived(_)) => ("Received", GRAY),
            Some(Data::DeliveryFailed(_)) => ("Failed deliveries", RED),
            _ => ("Alerts", ORANGE),
        };
        let mut message = Self::new(Form::Notice, Some(tenant), title, color);
        events.iter().filter_map(|event| describe(&event.data)).for_each(|text| message.add_text(&text, TEXT));
        if unlisted > 0 {
            message.footer = format!("… and {unlisted} more, too many to list");
        }
        message
    }
}

fn describe(data: &Data) -> Option<String> {
    Some(match data {
        Data::DeliveryReceived(received) => summary(received),
        Data::DeliveryFailed(failed) => format!("{} failed: {}", failed.delivery, failed.reason),
        Data::CircuitOpened(changed) => {
            let cause = changed.category.as_deref().unwrap_or("failures");
            format!("The {} circuit of the target {} opened: {cause}", changed.circuit, changed.target)
        }
        Data::CircuitClosed(changed) => {
            format!("The {} circuit of the target {} closed", changed.circuit, changed.target)
        }
        Data::WorkFellOverdue(overdue) => {
            let place = overdue.target.as_ref().map_or("routing".into(), |target| format!("the target {target}"));
            format!("Work for {place} is overdue: {} waiting, due since {}", overdue.waiting, overdue.due_since)
        }
        Data::SourceWentQuiet(quiet) => format!("The source {} has been quiet since {}", quiet.source, quiet.since),
        Data::QuotaExceeded(exceeded) => format!("The quota {} was exceeded", exceeded.quota),
        _ => return None,
    })
}

/// The trust comes first, where a sender's text cannot stand in for it.
fn summary(received: &Received) -> String {
    let trust = match received.trust_mode {
        TrustMode::Signed => "signed".into(),
        other => format!("⚠ not signed ({other})"),
    };
    let words: Vec<_> = [&received.event_type, &received.action].into_iter().flatten().map(|own| &**own).collect();
    let event = (!words.is_empty()).then(|| format!(" {}", line(&words.join(" "), EVENT_NAME)));
    format!("{trust} · {}{} · {}", received.source, event.unwrap_or_default(), received.delivery)
}
