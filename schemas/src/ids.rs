use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Time;

/// An event's place in the log, dense from 1.
pub type Position = u64;

/// A UUID v7 whose 42-bit counter (RFC 9562, section 6.2, method 1) is the position of the delivery's first event,
/// so that finding a delivery by its id needs no index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
#[schema(value_type = String, format = "uuid")]
pub struct DeliveryId(Uuid);

const LOW_COUNTER_BITS: u32 = 30;
const LOW_COUNTER: u64 = (1 << LOW_COUNTER_BITS) - 1;

impl DeliveryId {
    pub fn new(at: Time, position: Position, random: u32) -> Self {
        let high = at.0 << 16 | 0x7000 | position >> LOW_COUNTER_BITS;
        let low = 1 << 63 | (position & LOW_COUNTER) << 32 | u64::from(random);
        Self(Uuid::from_u64_pair(high, low))
    }

    pub fn position(self) -> Position {
        let (high, low) = self.0.as_u64_pair();
        (high & 0xfff) << LOW_COUNTER_BITS | (low >> 32) & LOW_COUNTER
    }

    pub fn time(self) -> Time {
        Time(self.0.as_u64_pair().0 >> 16)
    }

    pub fn uuid(self) -> Uuid {
        self.0
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for DeliveryId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, uuid::Error> {
        text.parse().map(Self)
    }
}

macro_rules! hex_bytes {
    ($(#[$meta:meta])* $name:ident, $length:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
        #[schema(value_type = String)]
        pub struct $name(pub [u8; $length]);

        impl $name {
            fn with_hex<T>(&self, take: impl FnOnce(&str) -> T) -> T {
                let mut text = [0; 2 * $length];
                hex::encode_to_slice(self.0, &mut text).expect("two digits a byte");
                take(std::str::from_utf8(&text).expect("hex is ASCII"))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with_hex(|text| formatter.write_str(text))
            }
        }

        impl FromStr for $name {
            type Err = hex::FromHexError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                hex::FromHex::from_hex(text).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    self.with_hex(|text| serializer.serialize_str(text))
                } else {
                    self.0.serialize(serializer)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    crate::text::parse(deserializer, "hex digits")
                } else {
                    Deserialize::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

hex_bytes!(
    /// A SHA-256 hash, in hex.
    Digest,
    32
);
hex_bytes!(
    /// A keyed digest that stands in the log for a dedup key, a nonce, an ordering key or a set of credentials.
    Key,
    16
);

impl From<[u8; 32]> for Key {
    fn from(digest: [u8; 32]) -> Self {
        Self(std::array::from_fn(|index| digest[index]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_version_7_uuid_that_gives_back_its_position_and_time() {
        for position in [1, LOW_COUNTER, LOW_COUNTER + 1, (1 << 42) - 1] {
            let id = DeliveryId::new(Time(1_798_876_800_123), position, u32::MAX);
            assert_eq!((id.position(), id.time()), (position, Time(1_798_876_800_123)));
            assert_eq!((id.uuid().get_version_num(), id.uuid().get_variant()), (7, uuid::Variant::RFC4122));
            assert_eq!(id.uuid().get_timestamp().unwrap().to_unix(), (1_798_876_800, 123_000_000));
        }
    }
}
