//! Events, and the values of settings. What is read and written to the log must read back the same.

use std::fmt::{Debug, Display};
use std::fs;
use std::str::FromStr;

use hookledger_schemas::event::Event;
use hookledger_schemas::settings::Lifetime;
use hookledger_schemas::{DeliveryId, Rate, Size, Span, Time};

use crate::{Seeds, texts};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");

pub fn seeds() -> Seeds {
    let mut seeds = texts(&["1h30m", "P1DT2.5S", "1.5MiB", "5 / 10s", "forever", "2027-01-02t01:00:00.5+01:00"]);
    for fixture in fs::read_dir(FIXTURES).unwrap() {
        let export = fs::read_to_string(fixture.unwrap().path().join("export.jsonl")).unwrap_or_default();
        seeds.extend(export.lines().map(Vec::from));
    }
    seeds
}

fn round_trip<T: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value), "{text}");
    }
}

pub fn check(input: &[u8]) {
    if let Ok(event) = Event::from_line(input) {
        let line = event.to_line();
        assert!(Event::from_line(&line).unwrap().to_line() == line && !line.contains(&b'\n'));
    }
    let Ok(text) = str::from_utf8(input) else { return };
    round_trip::<Span>(text);
    round_trip::<Size>(text);
    round_trip::<Rate>(text);
    round_trip::<Time>(text);
    round_trip::<Lifetime>(text);
    round_trip::<DeliveryId>(text);
}
