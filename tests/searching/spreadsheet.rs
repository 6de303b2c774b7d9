//! Deliveries as CSV.

use super::*;
use crate::cli::process::run;

type Row = std::collections::BTreeMap<String, String>;

fn rows(gateway: &Gateway, options: &[&str]) -> Vec<Row> {
    let text = run(gateway, &[&["deliveries", "--csv"], options].concat(), 0).out();
    assert!(text.starts_with("\u{feff}id,position,") && text.ends_with("\r\n"));
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_senders_text_stays_text() {
    let gateway = Gateway::running(OPEN);
    let cases = [
        ("=HYPERLINK(\"http://example.com\",\"x\")", "'=HYPERLINK(\"http://example.com\",\"x\")"),
        ("12345678901234567890", "'12345678901234567890"),
        ("two\r\nlines, \"quoted\"", "two\r\nlines, \"quoted\""),
        ("Grüße 😀", "Grüße 😀"),
    ];
    for (id, _) in cases {
        gateway.post("/webhook/ids", &[], json!({"id": id}).to_string().as_bytes()).expect(202);
    }
    gateway.settle();
    let rows = rows(&gateway, &[]);
    assert!(rows.iter().rev().map(|row| &row["external_id"]).eq(cases.map(|case| case.1)));
    let summary = &gateway.items("/v1/deliveries")[0];
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string().replace("null", ""), Into::into);
    assert_eq!(
        rows[0],
        summary.as_object().unwrap().iter().map(|(name, value)| (name.clone(), plain(value))).collect()
    );
}

#[test]
fn every_match_is_written_once_across_pages_and_a_doubtful_one_is_marked() {
    let gateway = Gateway::running(OPEN);
    let unsearchable = post_unsearchable(&gateway);
    std::thread::scope(|scope| {
        for _ in 0..7 {
            scope.spawn(|| (0..143).for_each(|_| drop(post(&gateway, &[], b"jane"))));
        }
    });
    let ids = |rows: Vec<Row>| rows.into_iter().rev().map(|row| row["id"].clone()).collect::<Vec<_>>();
    let all = found(&gateway, "source=open");
    assert_eq!((all.len(), ids(rows(&gateway, &[]))), (1002, all.clone()));
    assert_eq!(ids(rows(&gateway, &["--limit", "1001"])), all[1..]);
    assert_eq!(rows(&gateway, &["--source", "ids"]), []);

    let searched = rows(&gateway, &["--contains", "jane"]);
    assert_eq!((&searched[1001]["id"], &*searched[1001]["payload_state"]), (&unsearchable, "unreadable"));
    assert_eq!(reads(&gateway), [json!(["search", 1002])]);
    gateway.api("GET", "/v1/deliveries.csv?sauce=open", Value::Null).expect(422);
}
