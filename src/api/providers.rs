//! The catalog of providers.

use axum::Json;
use hookledger_providers::{Options, Provider, spell_places};
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::Parameters;
use super::paging::{List, Paging};
use super::{Answer, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_providers))
}

/// List the providers that a source can have, as `hookledger providers --json` does
#[utoipa::path(get, path = "/v1/providers", params(Paging), responses((status = 200, body = List<Value>)))]
async fn list_providers(caller: Caller, parameters: Parameters) -> Answer<Json<List<Value>>> {
    caller.need(Right::Read)?;
    Paging::only(parameters)?.by_name(catalog(), |_, description| Ok(description))
}

/// Each provider's name and description, in the order of the names.
pub fn catalog() -> impl Iterator<Item = (&'static str, Value)> {
    let mut providers: Vec<_> = hookledger_providers::all().iter().collect();
    providers.sort_by_key(|provider| provider.name);
    providers.into_iter().map(|provider| (provider.name, describe(provider)))
}

fn describe(provider: &Provider) -> Value {
    let ((trust, verify_detail), (evidence, checked_against)) =
        (provider.trust_and_detail(), provider.evidence.word_and_source());
    let (id, event_type) = provider.id_and_event(&Options::default());
    json!({
        "name": provider.name,
        "title": provider.title,
        "trust_mode": trust.word(),
        "verify_detail": verify_detail,
        "evidence": evidence,
        "checked_against": checked_against,
        "setup": provider.setup,
        "proof": spell_places(provider.proof(&Options::default())),
        "id": spell_places(id),
        "event_type": spell_places(event_type),
        "tolerance_seconds": provider.tolerance(),
        "signs_url": provider.signs_url(&Options::default()),
        "settings": provider.settings,
    })
}
