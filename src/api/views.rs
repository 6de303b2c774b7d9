//! What the API shows of every configured object besides its settings, now or at an earlier moment.

use std::sync::Arc;

use axum::Json;
use hookledger_schemas::event::Origin;
use hookledger_schemas::registry::{Change, Entry, Registry, TenantState};
use hookledger_schemas::{Position, Text};
use http::StatusCode;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::Answer;
use super::access::{Caller, Right};
use super::input::Parameters;

#[derive(Serialize, ToSchema)]
pub struct Heading {
    id: Text,
    /// What the file declares is read-only here.
    origin: Origin,
    /// `active`, or why not: `disabled`, `left_the_file`, `no_secret` or `paused`.
    state: &'static str,
    /// The position of the event that last saved it.
    version: Position,
    /// That event.
    changed: Change,
}

impl Heading {
    pub fn new<T: Clone>(id: &Text, entry: &Entry<T>, inactive: Option<&'static str>) -> Self {
        let state = entry.withdrawn.map(|_| "left_the_file").or(inactive).unwrap_or("active");
        Self { id: id.clone(), origin: entry.origin, state, version: entry.version, changed: entry.change() }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AsOf {
    /// A log position or a time: as things were then.
    pub as_of: Option<String>,
}

impl AsOf {
    pub fn take(parameters: &mut Parameters) -> Answer<Self> {
        Ok(Self { as_of: parameters.take("as_of")? })
    }
}

/// The configuration that a request is answered from.
pub struct Moment {
    pub registry: Arc<Registry>,
    pub is_past: bool,
}

impl Caller {
    pub fn now(&self) -> Moment {
        Moment { registry: self.gateway.registry(), is_past: false }
    }

    /// By the `as_of` parameter. It grants nothing: the caller's role is today's, and is still to be checked.
    pub async fn moment(&self, parameters: &mut Parameters) -> Answer<Moment> {
        let Some(as_of) = AsOf::take(parameters)?.as_of.filter(|_| self.may(Right::Read)) else {
            return Ok(self.now());
        };
        let fold = self.query(move |gateway| gateway.ledger.configuration_as_of(gateway.ledger.position_of(&as_of)?));
        Ok(Moment { registry: fold.await?, is_past: true })
    }

    /// For a request that takes no other parameter.
    pub async fn only_moment(&self, mut parameters: Parameters) -> Answer<Moment> {
        let moment = self.moment(&mut parameters).await?;
        parameters.finish().map(|()| moment)
    }

    pub fn read_tenant(&self, moment: &Moment, id: &Text) -> Answer<Arc<TenantState>> {
        let found = moment.registry.tenants.get_key_value(id);
        Ok(self.reach(Right::Read, "tenant", found, |(id, _)| Some(*id))?.1.clone())
    }
}

/// The answer to a PUT.
pub type Stored<T> = (StatusCode, Json<T>);

pub fn stored<T>(replaced: Option<Position>, view: Json<T>) -> Stored<T> {
    (if replaced.is_some() { StatusCode::OK } else { StatusCode::CREATED }, view)
}
