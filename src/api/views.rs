//! What the API shows of every configured object besides its settings.

use axum::Json;
use hookledger_schemas::event::Origin;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::{Position, Text};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Heading {
    id: Text,
    /// What the file declares is read-only here.
    origin: Origin,
    /// `active`, or why not: `disabled`, `left_the_file`, `no_secret` or `paused`.
    state: &'static str,
    /// The position of the event that last saved it.
    version: Position,
}

impl Heading {
    pub fn new<T>(id: &Text, entry: &Entry<T>, inactive: Option<&'static str>) -> Self {
        let state = entry.withdrawn.map(|_| "left_the_file").or(inactive).unwrap_or("active");
        Self { id: id.clone(), origin: entry.origin, state, version: entry.version }
    }
}

/// The answer to a PUT.
pub type Stored<T> = (StatusCode, Json<T>);

pub fn stored<T>(replaced: Option<Position>, view: Json<T>) -> Stored<T> {
    (if replaced.is_some() { StatusCode::OK } else { StatusCode::CREATED }, view)
}
