use std::fmt;
use std::marker::PhantomData;

use secrecy::SecretString;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// A value that must stay out of the log: the text itself or, in the file, where to find it.
#[derive(Clone, Debug)]
pub enum Confidential {
    Given(SecretString),
    Env(String),
    File(String),
}

impl<'de> Deserialize<'de> for Confidential {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader;

        impl<'de> Visitor<'de> for Reader {
            type Value = Confidential;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string, { env = \"NAME\" } or { file = \"path\" }")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Confidential, E> {
                Ok(Confidential::Given(text.into()))
            }

            // The default message would repeat the number, which may be the secret.
            fn visit_i64<E: Error>(self, _: i64) -> Result<Confidential, E> {
                Err(E::custom("expected a string, not a number"))
            }

            fn visit_u64<E: Error>(self, _: u64) -> Result<Confidential, E> {
                self.visit_i64(0)
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Confidential, A::Error> {
                let found = match map.next_key::<String>()?.as_deref() {
                    Some("env") => Confidential::Env(map.next_value()?),
                    Some("file") => Confidential::File(map.next_value()?),
                    Some(other) => return Err(Error::unknown_field(other, &["env", "file"])),
                    None => return Err(Error::custom("expected `env` or `file`")),
                };
                match map.next_key::<String>()? {
                    None => Ok(found),
                    Some(other) => {
                        Err(Error::custom(format_args!("`{other}` is one key too many: give `env` or `file`")))
                    }
                }
            }
        }

        deserializer.deserialize_any(Reader)
    }
}

/// A list, which may be written as its only item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Several<T>(pub Vec<T>);

impl<T> Default for Several<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Several<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<T> {
            type Value = Vec<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("one value or a list")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
                T::deserialize(text.into_deserializer()).map(|only| vec![only])
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Vec<T>, E> {
                T::deserialize(number.into_deserializer()).map(|only| vec![only])
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Vec<T>, E> {
                T::deserialize(number.into_deserializer()).map(|only| vec![only])
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(|only| vec![only])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Reader(PhantomData)).map(Self)
    }
}

/// With `withhold`, in place of `skip_serializing`, which would leave the field out of the OpenAPI document too.
pub(super) fn always<T>(_: &T) -> bool {
    true
}

pub(super) fn withhold<T, S: serde::Serializer>(_: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_none()
}
