use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Span;
use crate::text::serde_as_text;

/// How long payloads are to be kept. It is put on record; this version erases no payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    #[schema(value_type = Option<String>, example = "30d")]
    pub payloads: Option<Lifetime>,
    /// For failed and unknown deliveries.
    #[schema(value_type = Option<String>, example = "forever")]
    pub unresolved: Option<Lifetime>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    For(Span),
    Forever,
}

impl Retention {
    pub fn asks_for_erasure(&self) -> bool {
        [self.payloads, self.unresolved].iter().any(|lifetime| matches!(lifetime, Some(Lifetime::For(_))))
    }
}

impl std::str::FromStr for Lifetime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("forever") { Ok(Self::Forever) } else { text.parse().map(Self::For) }
    }
}

impl std::fmt::Display for Lifetime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::For(span) => span.fmt(formatter),
            Self::Forever => formatter.write_str("forever"),
        }
    }
}

serde_as_text!(Lifetime, "a length of time or \"forever\"");
