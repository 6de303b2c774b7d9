use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Invalid, Several, yes};
use crate::Text;
use crate::limits::TARGETS_PER_ROUTE;

/// For each key, the patterns of which one must match.
pub type Patterns = litemap::LiteMap<String, Vec<String>>;

/// Which of a tenant's deliveries go to which of its targets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub tenant: Option<Text>,
    #[serde(default = "yes")]
    pub enabled: bool,
    /// Lower comes first.
    pub order: Option<i64>,
    #[serde(default, rename = "match", with = "patterns")]
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub matches: Patterns,
    #[serde(default, with = "patterns")]
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub exclude: Patterns,
    /// A CEL expression.
    pub when: Option<String>,
    #[schema(value_type = Vec<String>)]
    pub targets: Several<Text>,
    /// No later route is tried once this one matches.
    #[serde(default)]
    pub stop: bool,
    /// Tried only when no ordinary route matched.
    #[serde(default)]
    pub fallback: bool,
    pub template: Option<String>,
}

mod patterns {
    use serde::{Deserializer, Serializer};

    use super::*;

    /// Always an object; the map's own way writes an empty one as a list.
    pub fn serialize<S: Serializer>(patterns: &Patterns, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(patterns)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Patterns, D::Error> {
        let written = BTreeMap::<String, Several<String>>::deserialize(deserializer)?;
        Ok(written.into_iter().map(|(key, patterns)| (key, patterns.0)).collect())
    }
}

impl Route {
    pub fn check(&self) -> Result<(), Invalid> {
        let few = self.targets.0.len() <= TARGETS_PER_ROUTE;
        Invalid::unless(few, "targets", format_args!("may list {TARGETS_PER_ROUTE} at most"))
    }
}
