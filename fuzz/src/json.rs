//! The two JSON scanners, held against serde_json at every place in a document.

use std::fmt;

use hookledger_providers::{Options, all, text_at};
use hookledger_routing::{Content, OrderKey};
use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::rules::FACTS;
use crate::{Seeds, texts};

pub fn seeds() -> Seeds {
    let samples = all().iter().map(|provider| provider.sample(&Options::default(), None, "id-1", None).body);
    let odd =
        r#" { "a" : [ -1.5e3 , true , null , "\"]\\" ] , "\u0061" : { "~/" : "\ud83d\ude00\n" } , "" : [ [ ] ] } "#;
    samples.chain(texts(&[odd])).collect()
}

pub fn check(input: &[u8]) {
    let content = Content::new(FACTS.provider, FACTS.event, &[], input);
    // Text that is not JSON has no right answers, but must be survived.
    for pointer in ["/a", "/a/1", "/0/a/a", "/~0"] {
        text_at(input, pointer);
        routed(&content, pointer);
    }
    if serde_json::from_slice::<Value>(input).is_ok() {
        let root = serde_json::from_slice(input).unwrap();
        visit(root, "", false, &|pointer, expected| {
            let expected = expected.filter(|_| !pointer.is_empty()).and_then(|value| scalar(value, false));
            assert_eq!(text_at(input, pointer), expected, "{pointer}");
        });
        visit(root, "", true, &|pointer, expected| {
            if let Some(found) = routed(&content, pointer) {
                assert_eq!(found, expected.and_then(|value| scalar(value, true)), "{pointer}");
            }
        });
    }
}

/// None if the pointer is past a limit.
fn routed(content: &Content, pointer: &str) -> Option<Option<String>> {
    Some(OrderKey::compile(pointer).ok()?.of(&FACTS, content))
}

fn scalar(value: &RawValue, with_booleans: bool) -> Option<String> {
    match serde_json::from_str(value.get()).unwrap() {
        Value::String(text) => Some(text).filter(|text| !text.is_empty()),
        Value::Number(_) => Some(value.get().into()),
        Value::Bool(_) if with_booleans => Some(value.get().into()),
        _ => None,
    }
}

/// Calls `check` with each value's pointer, and with one beside it that leads nowhere. Of a repeated name, providers
/// read the first and routes the last.
fn visit(value: &RawValue, pointer: &str, last_wins: bool, check: &dyn Fn(&str, Option<&RawValue>)) {
    check(pointer, Some(value));
    let items = serde_json::from_str::<Vec<&RawValue>>(value.get()).unwrap_or_default();
    let mut children = serde_json::Deserializer::from_str(value.get()).deserialize_map(Members).unwrap_or_default();
    children.extend(items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)));
    if last_wins {
        children.reverse();
    }
    children.sort_by(|one, other| one.0.cmp(&other.0));
    children.dedup_by(|later, earlier| later.0 == earlier.0);
    let absent = children.len().to_string();
    if children.iter().all(|(name, _)| *name != absent) {
        check(&format!("{pointer}/{absent}"), None);
    }
    for (name, child) in children {
        visit(child, &format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), last_wins, check);
    }
}

/// In the order written, repeats included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}
