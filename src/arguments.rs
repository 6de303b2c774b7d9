//! Names and times as people and agents give them, and the query that takes them to the API.

use hookledger_actors::clock;
use hookledger_schemas::settings::check_name;
use hookledger_schemas::{Span, Time};

/// A tenant's or a target's name, which is safe in a path.
pub fn name(text: &str) -> Result<String, String> {
    let name = text.to_ascii_lowercase();
    check_name("name", &name).map_err(|invalid| invalid.cause.to_string())?;
    Ok(name)
}

/// A bare number is refused: it might be a year, a Unix time or a count of seconds.
pub fn moment(text: &str) -> Result<String, String> {
    let ago = text.parse::<Span>().ok().filter(|_| text.trim().parse::<f64>().is_err());
    let time = ago.map_or_else(|| text.parse(), |ago| Ok(Time(clock::now().0.saturating_sub(ago.0))));
    time.map(|time| time.to_string()).map_err(|cause| format!("{cause}, nor a length of time such as 1h"))
}

pub fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> String {
    let given = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}
