//! Deliveries as CSV, in which a sender's text stays text.

use std::borrow::Cow;

use axum::response::Response;
use hookledger_actors::search::{Query, Search};
use hookledger_actors::{Error, Ledger};
use hookledger_projections::Order;
use hookledger_schemas::Position;
use hookledger_schemas::event::ReadPurpose;
use serde_json::Value;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::deliveries::Summary;
use super::input::Parameters;
use super::paging::HIGHEST_LIMIT;
use super::{Answer, Routes, download};

/// The byte order mark makes a spreadsheet read UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const COLUMNS: [&str; 18] = [
    "id",
    "position",
    "received_at",
    "tenant",
    "source",
    "provider",
    "family",
    "trust_mode",
    "verified",
    "verify_detail",
    "external_id",
    "event_type",
    "action",
    "payload_size",
    "payload_state",
    "status",
    "attempts",
    "duplicates",
];
/// With their full-width forms, which some spreadsheets take for the same.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet in another locale may begin a cell or a row after one of these, quoted or not.
const OTHER_SEPARATORS: [char; 4] = [';', '\t', '\r', '\n'];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(export_deliveries))
}

/// What is left to write.
struct Rest {
    last: Position,
    rows: usize,
}

/// Stream deliveries as CSV, newest first
#[utoipa::path(
    get,
    path = "/v1/deliveries.csv",
    params(Search, ("limit" = Option<u64>, Query, description = "Every one that matches, unless given")),
    responses((status = 200, content_type = "text/csv"))
)]
async fn export_deliveries(caller: Caller, mut parameters: Parameters) -> Answer<Response> {
    let rows = parameters.take("limit")?.map_or(usize::MAX, std::num::NonZeroUsize::get);
    let search: Search = caller.scoped(Right::Read, parameters.rest()?)?;
    let tenant = search.tenant.clone();
    let prepare = move |gateway: &hookledger_actors::Gateway| {
        let (ledger, last) = (&gateway.ledger, gateway.ledger.projections.head());
        let query = ledger.query(search)?;
        let reads = if query.reads_payloads() { ledger.projections.count(&query.filter, 0..=last)? } else { 0 };
        Ok((query, last, reads))
    };
    let (query, last, reads) = caller.query(prepare).await?;
    // Rows leave while the search is still going, so all that it may read is put on record first.
    caller.gateway.record_reads(tenant, reads, ReadPurpose::Search, &caller.by).await?;

    let mut heading = Some(format!("{BYTE_ORDER_MARK}{}\r\n", COLUMNS.join(",")).into_bytes());
    let mut rest = Some(Rest { last, rows });
    download::lines(caller, "deliveries.csv", move |gateway| {
        let Some(now) = rest.take_if(|_| heading.is_none()) else { return Ok(heading.take()) };
        let text;
        (text, rest) = next_rows(&gateway.ledger, &query, now)?;
        Ok(Some(text))
    })
}

fn next_rows(ledger: &Ledger, query: &Query, rest: Rest) -> Result<(Vec<u8>, Option<Rest>), Error> {
    let page = ledger.page(query, 0..=rest.last, Order::NewestFirst, rest.rows.min(HIGHEST_LIMIT))?;
    let matching = page.deliveries.iter().map(|delivery| (delivery, true));
    let mut deliveries: Vec<_> = matching.chain(page.unreadable.iter().map(|delivery| (delivery, false))).collect();
    deliveries.sort_by_key(|(delivery, _)| std::cmp::Reverse(delivery.position()));

    let failed = |error: &dyn std::error::Error| Error::Unavailable(error.to_string());
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for (delivery, is_readable) in deliveries {
        let summary = Summary::new(ledger, delivery, query.filter.as_of)?;
        let mut fields = serde_json::to_value(summary).map_err(|error| failed(&error))?;
        if !is_readable {
            fields["payload_state"] = "unreadable".into();
        }
        writer.write_record(COLUMNS.map(|column| cell(column, &fields[column]))).map_err(|error| failed(&error))?;
    }
    let rows = rest.rows - page.deliveries.len();
    let rest = page.stopped_at.filter(|_| rows > 0).map(|position| Rest { last: position - 1, rows });
    Ok((writer.into_inner().map_err(|error| failed(&error))?, rest))
}

fn cell(column: &str, value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(time) if column == "received_at" => time.clone(),
        Value::String(text) => as_text(text).into_owned(),
        other => other.to_string(),
    }
}

/// Puts an apostrophe before whatever a spreadsheet would run or convert.
fn as_text(text: &str) -> Cow<'_, str> {
    let is_formula = |text: &str| text.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS);
    let is_special =
        text.starts_with(|first: char| first.is_whitespace() || first.is_control() || "'#".contains(first));
    let needs_mark = is_special || is_formula(text) || is_value(text);
    if !needs_mark && !text.contains(OTHER_SEPARATORS) {
        return text.into();
    }
    let pieces = text.split_inclusive(OTHER_SEPARATORS).enumerate();
    let mark = |index, piece| if index == 0 && needs_mark || is_formula(piece) { "'" } else { "" };
    pieces.flat_map(|(index, piece)| [mark(index, piece), piece]).collect::<String>().into()
}

/// Whether it could be read as a number, a date, a time or a truth value.
fn is_value(text: &str) -> bool {
    let text = text.to_lowercase();
    let is_month = |word: &str| word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word));
    let is_part_of_value = |word: &str| ["", "e", "t", "z", "a", "p", "am", "pm"].contains(&word) || is_month(word);
    let is_uuid = text.parse::<uuid::fmt::Hyphenated>().is_ok();
    ["true", "false"].contains(&text.trim())
        || (text.contains(char::is_numeric)
            && !is_uuid
            && text.split(|character: char| !character.is_alphabetic()).all(is_part_of_value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_run_or_convert_is_marked() {
        let formulas = ["=1+1", "+a", "-a", "@SUM(a)", "＝a", " =a", "\t", "'a", "#N/A", "\"=a"];
        let values =
            ["12345678901234567890", "007", "1e5", "1,5", "50%", "$5", "1-2", "Mar1", "SEPT2", "9:30 pm", "TRUE"];
        for text in formulas.into_iter().chain(values) {
            assert_eq!(as_text(text), format!("'{text}"));
        }
        for text in ["", "push", "evt_123", "a=b", "12345678-1234-1234-1234-123456789012", "may", "Grüße\nx;y"] {
            assert_eq!(as_text(text), text);
        }
        assert_eq!(as_text("a;=b\r\n@c"), "a;'=b\r\n'@c");
    }
}
