use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::Span;
use crate::text::serde_as_text;
use crate::units::refuse_lone_unit;

/// How long payloads are kept, from when they were received. What is left out is inherited. A lifetime alone stands
/// for `payloads`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Retention {
    #[schema(value_type = Option<String>, example = "30d")]
    pub payloads: Option<Lifetime>,
    /// For failed and unknown deliveries.
    #[schema(value_type = Option<String>, example = "forever")]
    pub unresolved: Option<Lifetime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    For(Span),
    Forever,
}

impl<'de> Deserialize<'de> for Retention {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            payloads: Option<Lifetime>,
            unresolved: Option<Lifetime>,
        }

        impl<'de> Visitor<'de> for Written {
            type Value = Self;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("a lifetime such as \"30d\", or a table with `payloads` and `unresolved`")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
                Ok(Self { payloads: Some(text.parse().map_err(E::custom)?), unresolved: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
                Self::deserialize(MapAccessDeserializer::new(map))
            }
        }

        let Written { payloads, unresolved } = deserializer.deserialize_any(Written::default())?;
        Ok(Self { payloads, unresolved })
    }
}

impl Lifetime {
    pub fn span(self) -> Option<Span> {
        if let Self::For(span) = self { Some(span) } else { None }
    }
}

impl std::str::FromStr for Lifetime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        if text.trim().parse::<f64>().is_ok() {
            return Err(format!("{text:?} needs a unit, as in \"30d\""));
        }
        // Whoever meant months would see the payloads erased within the hour.
        refuse_lone_unit(text, 'm')?;
        match text.parse()? {
            // Other programs read zero as "no limit", and here it would erase everything.
            Span(0) => Err("a lifetime of zero is ambiguous: write \"forever\", or a time such as \"1s\"".into()),
            span => Ok(Self::For(span)),
        }
    }
}

impl std::fmt::Display for Lifetime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::For(span) if span.to_string().ends_with('m') => write!(formatter, "{span}in"),
            Self::For(span) => span.fmt(formatter),
            Self::Forever => formatter.write_str("forever"),
        }
    }
}

serde_as_text!(Lifetime, "a length of time or \"forever\"");
