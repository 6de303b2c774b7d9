//! From the payload's JSON to template values, and from template values to JSON.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use crate::json::{Json, Kind};
use crate::limits::{MAX_JSON_DEPTH, MAX_OUTPUT_BYTES};

/// How a value that is too large or deep to write is reported through the engine.
pub(super) const TOO_LARGE: ErrorKind = ErrorKind::WriteFailure;
/// What the engine charges for writing out a container.
const BYTES_PER_FUEL: usize = 4;

pub(super) fn from_json(json: &Arc<Json>) -> Value {
    match json.kind() {
        Kind::Null => Value::from(()),
        Kind::Boolean(truth) => truth.into(),
        Kind::String(text) => Arc::clone(text).into(),
        Kind::Number(digits) => number(digits).unwrap_or_else(|| Value::from_dyn_object(Arc::clone(json))),
        Kind::Array | Kind::Object => Value::from_dyn_object(Arc::clone(json)),
    }
}

/// None for a number that is too large to compute with, which is passed on as written.
fn number(digits: &str) -> Option<Value> {
    const MAX_NUMBER_BYTES: usize = 64;
    if digits.len() > MAX_NUMBER_BYTES {
        None
    } else if digits.contains(['.', 'e', 'E']) {
        digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from)
    } else {
        digits.parse::<i64>().map(Value::from).or_else(|_| digits.parse::<i128>().map(Value::from)).ok()
    }
}

impl Object for Json {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        match self.kind() {
            Kind::Object => ObjectRepr::Map,
            Kind::Array => ObjectRepr::Seq,
            _ => ObjectRepr::Plain,
        }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match self.kind() {
            Kind::Array => self.item(key.as_usize()?).map(from_json),
            _ => self.get(key.as_str()?).map(from_json),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.kind() {
            Kind::Object => Enumerator::Values(self.entries().map(|(name, _)| Value::from(&*name)).collect()),
            Kind::Array => Enumerator::Seq(self.values().len()),
            _ => Enumerator::NonEnumerable,
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        matches!(self.kind(), Kind::Object | Kind::Array).then(|| self.values().len())
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.written())
    }
}

/// The result of `tojson`, which must not be quoted a second time.
#[derive(Debug)]
struct Encoded(String);

impl Object for Encoded {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

pub(super) fn to_json(state: &State, value: &Value) -> Result<Value, Error> {
    let json = json_of(value)?;
    state.consume_fuel((json.len() / BYTES_PER_FUEL) as u64)?;
    Ok(Value::from_object(Encoded(json)))
}

/// A damaged payload is a string too: written as it came, it could close the template's brackets.
pub(super) fn as_string(value: &Value) -> Option<&str> {
    match value.downcast_object_ref::<Json>() {
        Some(json) => (!json.is_valid()).then(|| json.written()),
        None => value.as_str(),
    }
}

pub(super) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any string is JSON")
}

pub(super) fn json_of(value: &Value) -> Result<String, Error> {
    let mut json = String::new();
    write_json(value, 0, &mut json)?;
    Ok(json)
}

fn write_json(value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
    if let Some(text) = as_string(value) {
        return if text.len() > MAX_OUTPUT_BYTES { Err(TOO_LARGE.into()) } else { append(json, &quote(text)) };
    }
    if let Some(part) = value.downcast_object_ref::<Json>() {
        return append(json, part.written());
    }
    if let Some(Encoded(text)) = value.downcast_object_ref() {
        return append(json, text);
    }
    let (open, close) = match value.kind() {
        ValueKind::Undefined | ValueKind::None => return append(json, "null"),
        ValueKind::Bool => return append(json, if value.is_true() { "true" } else { "false" }),
        ValueKind::Number if value.is_integer() => return append(json, &value.to_string()),
        ValueKind::Number => return append(json, &serde_json::Value::from(f64::try_from(value.clone())?).to_string()),
        _ if depth >= MAX_JSON_DEPTH => return Err(TOO_LARGE.into()),
        ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
        ValueKind::Map => ("{", "}"),
        _ => return Err(ErrorKind::BadSerialization.into()),
    };
    append(json, open)?;
    for (index, mut item) in value.try_iter()?.enumerate() {
        append(json, if index == 0 { "" } else { "," })?;
        if value.kind() == ValueKind::Map {
            let key = match item.kind() {
                ValueKind::String => item.clone(),
                ValueKind::Number => item.to_string().into(),
                _ => return Err(ErrorKind::BadSerialization.into()),
            };
            write_json(&key, depth, json)?;
            append(json, ":")?;
            item = value.get_item(&item)?;
        }
        write_json(&item, depth + 1, json)?;
    }
    append(json, close)
}

fn append(json: &mut String, text: &str) -> Result<(), Error> {
    if json.len() + text.len() > MAX_OUTPUT_BYTES {
        return Err(TOO_LARGE.into());
    }
    json.push_str(text);
    Ok(())
}
