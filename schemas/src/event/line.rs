//! An event is one line of JSON, and those bytes are what is stored.

use serde::de::{Error, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Data, Event, VERSION};

impl Event {
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = Vec::with_capacity(if matches!(self.data, Data::DeliveryReceived(_)) { 768 } else { 256 });
        serde_json::to_writer(&mut line, self).expect("events have only string keys");
        line
    }

    /// The line that is appended. A proof shows the hash of a neighbouring line, which may be another tenant's, so no
    /// line may be guessable. A `DeliveryReceived` has its salted hash; any other ends in a salt.
    pub fn to_salted_line(&self, salt: impl FnOnce() -> [u8; 12]) -> Vec<u8> {
        let mut line = self.to_line();
        if !matches!(self.data, Data::DeliveryReceived(_)) {
            let mut digits = [0; 24];
            hex::encode_to_slice(salt(), &mut digits).expect("two digits a byte");
            line.pop();
            [br#","salt":""#, &digits[..], br#""}"#].iter().for_each(|piece| line.extend_from_slice(piece));
        }
        line
    }

    pub fn from_line(line: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_str(std::str::from_utf8(line).map_err(Error::custom)?)
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_struct("Event", 7)?;
        line.serialize_field("position", &self.position)?;
        line.serialize_field("type", self.data.name())?;
        line.serialize_field("version", &VERSION)?;
        line.serialize_field("at", &self.at)?;
        line.serialize_field("tenant", &self.tenant)?;
        line.serialize_field("by", &self.by)?;
        line.serialize_field("data", &self.data)?;
        line.end()
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LineReader)
    }
}

/// The fields' order is part of the format, which lets `data` be read as its type in the one pass.
struct LineReader;

impl<'de> Visitor<'de> for LineReader {
    type Value = Event;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Event, A::Error> {
        fn key<'a, 'de, A: MapAccess<'de>>(fields: &'a mut A, name: &'static str) -> Result<&'a mut A, A::Error> {
            if fields.next_key::<&str>()? == Some(name) { Ok(fields) } else { Err(Error::missing_field(name)) }
        }

        let position = key(&mut fields, "position")?.next_value()?;
        let name: &str = key(&mut fields, "type")?.next_value()?;
        let version: u32 = key(&mut fields, "version")?.next_value()?;
        if version != VERSION {
            return Err(Error::custom(format_args!("version {version} of {name} is from a newer hookledger")));
        }
        let event = Event {
            position,
            at: key(&mut fields, "at")?.next_value()?,
            tenant: key(&mut fields, "tenant")?.next_value()?,
            by: key(&mut fields, "by")?.next_value()?,
            data: Data::read(name, key(&mut fields, "data")?)?,
        };
        match fields.next_entry::<&str, &str>()? {
            None | Some(("salt", _)) => Ok(event),
            Some((other, _)) => Err(Error::unknown_field(other, &["salt"])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"position":7,"type":"RouteDeleted","version":1,"at":"2027-01-02T08:00:00.123Z","tenant":"acme","by":"file","data":{"id":"all"}}"#;

    #[test]
    fn a_line_is_written_as_it_was_read() {
        assert_eq!(Event::from_line(LINE.as_bytes()).unwrap().to_line(), LINE.as_bytes());
    }

    #[test]
    fn a_salt_changes_the_line_and_not_the_event() {
        let salted = Event::from_line(LINE.as_bytes()).unwrap().to_salted_line(|| [0xab; 12]);
        assert!(salted.ends_with(br#""data":{"id":"all"},"salt":"abababababababababababab"}"#));
        assert_eq!(Event::from_line(&salted).unwrap().to_line(), LINE.as_bytes());
    }

    #[test]
    fn newer_events_are_refused_by_name() {
        for line in [LINE.replace("RouteDeleted", "RouteBent"), LINE.replace(r#""version":1"#, r#""version":2"#)] {
            assert!(Event::from_line(line.as_bytes()).unwrap_err().to_string().contains("newer hookledger"));
        }
    }
}
