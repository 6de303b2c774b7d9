//! The options that choose deliveries.

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use hookledger_schemas::DeliveryId;
use hookledger_schemas::event::{Status, TrustMode};

use crate::arguments::{moment, name};

/// No value may be empty: an unset shell variable must not widen a query.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Of this tenant
    #[arg(long, value_parser = name)]
    tenant: Option<String>,
    /// From this source
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    source: Option<String>,
    /// From this provider
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    provider: Option<String>,
    /// Of this event type, such as push
    #[arg(long, visible_alias = "event", value_name = "TYPE", value_parser = NonEmptyStringValueParser::new())]
    event_type: Option<String>,
    /// With this status
    #[arg(long, ignore_case = true, value_parser = one_of(Status::ALL, Status::word))]
    status: Option<String>,
    /// With this trust mode
    #[arg(long, ignore_case = true, value_name = "MODE", value_parser = one_of(TrustMode::ALL, TrustMode::word))]
    trust_mode: Option<String>,
    /// With this id of the sender's
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    external_id: Option<String>,
    /// Received at or after this: 1h (ago), 2027-01-02 or 2027-01-02T08:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<String>,
    /// Received before this
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<String>,
    /// With this text in the body, headers, query or address, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    contains: Option<String>,
    /// As things were at this log position or time
    #[arg(long, value_name = "POSITION|TIME", value_parser = position_or_moment)]
    as_of: Option<String>,
}

impl Filter {
    /// Those that were given, for a request's body.
    pub fn to_json(&self) -> serde_json::Map<String, serde_json::Value> {
        self.fields().into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
    }

    /// By the API's names.
    pub fn fields(&self) -> [(&'static str, Option<&str>); 11] {
        [
            ("tenant", &self.tenant),
            ("source", &self.source),
            ("provider", &self.provider),
            ("event_type", &self.event_type),
            ("status", &self.status),
            ("trust_mode", &self.trust_mode),
            ("external_id", &self.external_id),
            ("since", &self.since),
            ("until", &self.until),
            ("contains", &self.contains),
            ("as_of", &self.as_of),
        ]
        .map(|(name, value)| (name, value.as_deref()))
    }
}

fn one_of<T: Copy>(all: &[T], word: fn(T) -> &'static str) -> impl TypedValueParser<Value = String> + use<T> {
    PossibleValuesParser::new(all.iter().copied().map(word)).map(|word| word.to_ascii_lowercase())
}

pub fn delivery_id(text: &str) -> Result<DeliveryId, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "a delivery's id is a UUID; `hookledger deliveries --external-id` finds it by the sender's")
}

fn position_or_moment(text: &str) -> Result<String, String> {
    text.parse::<u64>().map(|position| position.to_string()).or_else(|_| moment(text))
}
