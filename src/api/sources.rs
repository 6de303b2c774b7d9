//! Sources.

use std::sync::Arc;

use axum::Json;
use hookledger_actors::configuration::{Prepared, Resolver, provider_for, provider_settings};
use hookledger_actors::queues::QueueHealth;
use hookledger_providers::Provider;
use hookledger_schemas::Text;
use hookledger_schemas::event::{Family, Kind, TrustMode};
use hookledger_schemas::limits::BODY;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{AUTO_PROVIDER, Invalid, OPEN_PROVIDER, Source};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Caller, Right};
use super::input::{Input, Parameters, Path};
use super::paging::{List, Paging};
use super::views::{AsOf, Heading, Moment, Stored, stored};
use super::{Answer, Routes};
use crate::problem::Problem;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_sources)).routes(routes!(get_source, put_source, delete_source))
}

#[derive(Serialize, ToSchema)]
pub struct SourceView {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    settings: Source,
    family: Family,
    /// That of its deliveries.
    #[schema(value_type = Option<TrustMode>)]
    trust_mode: Option<&'static str>,
    takes_secret: bool,
    has_secret: bool,
    /// Null for a queue source.
    webhook_url: Option<String>,
    /// Only for a queue source, and not as of an earlier time.
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<QueueHealth>,
    /// Given when the source can lose messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

impl Caller {
    fn reach_source(&self, moment: &Moment, right: Right, id: &Text) -> Answer<Arc<Entry<Source>>> {
        self.reach(right, "source", moment.registry.sources.get(id).cloned(), |source| source.settings.owner())
    }

    fn show_source(&self, moment: &Moment, id: &Text) -> Answer<Json<SourceView>> {
        Ok(Json(self.source_view(moment, id, &*self.reach_source(moment, Right::Read, id)?)))
    }

    fn source_view(&self, moment: &Moment, id: &Text, entry: &Entry<Source>) -> SourceView {
        let (is_receiving, has_secret) = (moment.registry.is_receiving(entry), entry.credentials.is_some());
        let why_not = if entry.settings.enabled && !has_secret { "no_secret" } else { "disabled" };
        let heading = Heading::new(id, entry, (!is_receiving).then_some(why_not));
        let is_queue = entry.settings.broker().is_some();
        let provider = provider_for(&entry.settings.provider, &Default::default()).ok();
        let trust = provider.and_then(|provider| {
            Some(provider.trust_with(&provider_settings(provider, &entry.settings).ok()?.options))
        });
        SourceView {
            heading,
            // One that only lacks its secret must start when it is put back with one.
            settings: Source { enabled: entry.settings.enabled && entry.withdrawn.is_none(), ..entry.settings.clone() },
            family: if is_queue { Family::Queue } else { Family::Webhook },
            trust_mode: if is_queue { Some(TrustMode::Queue.word()) } else { trust.map(|trust| trust.word()) },
            takes_secret: provider.is_none_or(Provider::takes_secret),
            has_secret,
            webhook_url: (!is_queue)
                .then(|| entry.settings.public_url.clone().unwrap_or_else(|| self.node.webhook_url(id))),
            health: (is_queue && !moment.is_past).then(|| self.gateway.queue_health(id)),
            warning: entry.settings.warning(),
        }
    }
}

/// List sources
#[utoipa::path(get, path = "/v1/sources", params(("tenant" = Option<String>, Query), AsOf, Paging), responses((status = 200, body = List<SourceView>)))]
async fn list_sources(caller: Caller, mut parameters: Parameters) -> Answer<Json<List<SourceView>>> {
    let scope = caller.take_scope(Right::Read, &mut parameters)?;
    let moment = caller.moment(&mut parameters).await?;
    let sources = moment
        .registry
        .sources
        .iter()
        .filter(|(_, source)| scope.is_none() || source.settings.owner() == scope.as_ref());
    Paging::only(parameters)?.by_name(sources, |id, source| Ok(caller.source_view(&moment, id, source)))
}

/// Show a source
#[utoipa::path(get, path = "/v1/sources/{id}", params(("id" = String, Path), AsOf), responses((status = 200, body = SourceView)))]
async fn get_source(caller: Caller, Path(id): Path<Text>, parameters: Parameters) -> Answer<Json<SourceView>> {
    caller.show_source(&caller.only_moment(parameters).await?, &id)
}

/// Create or replace a source; a `secret` that is left out stays
#[utoipa::path(
    put,
    path = "/v1/sources/{id}",
    params(("id" = String, Path)),
    request_body = Source,
    responses((status = 200, body = SourceView), (status = 201, body = SourceView))
)]
async fn put_source(caller: Caller, Path(id): Path<Text>, input: Input) -> Answer<Stored<SourceView>> {
    let registry = caller.gateway.registry();
    let (existing, named_for) =
        (registry.sources.get(&id).cloned(), Text::from(id.split('.').next().unwrap_or_default()));
    let owner = existing.as_ref().map_or(Some(&named_for), |source| source.settings.owner());
    if let Some(tenant) = caller.tenant.as_ref().filter(|_| !caller.sees(owner)) {
        return Err(Problem::new(404, "not_found", format_args!("this tenant's sources are named {tenant}.<name>")));
    }
    caller.need(Right::Own)?;

    let (replaces, source_id) = (existing.as_ref().map(|source| source.version), id.clone());
    let mut settings: Source = input.replacement(&id, replaces)?;
    if !settings.shared && settings.tenant.is_none() {
        let by_name = registry.tenants.contains_key(&named_for).then_some(named_for);
        settings.tenant = caller.tenant.clone().or(by_name).or_else(|| existing.as_ref()?.settings.owner().cloned());
    }
    let was_queue = existing.as_ref().is_some_and(|source| source.settings.broker().is_some());
    caller.need_operator_for(was_queue || settings.broker().is_some(), "make or change a queue source")?;
    caller.need_operator_for(settings.shared, "make a shared source")?;
    caller.need_operator_for(settings.provider.eq_ignore_ascii_case(OPEN_PROVIDER), "make an open source")?;
    caller.need_operator_for(settings.max_body.is_some_and(|size| size > BODY), "raise max_body")?;
    caller.scope(Right::Own, settings.tenant.clone())?;
    Invalid::unless(caller.sees(settings.tenant.as_ref()), "tenant", "names are in lower case")?;
    let is_own_endpoint = registry.tenants.contains_key(&id);
    Invalid::unless(
        !is_own_endpoint || settings.provider == AUTO_PROVIDER,
        "provider",
        "a tenant's own endpoint has the provider `auto`",
    )?;

    let prepared = caller.query(move |gateway| {
        let kept = existing.map(|source| gateway.kept_credentials(&source)).transpose()?.flatten();
        Ok(Prepared::source(&source_id, settings, &Resolver::NONE, kept.as_deref())?)
    });
    caller.gateway.save(prepared.await?, replaces, &caller.by).await?;
    Ok(stored(replaces, caller.show_source(&caller.now(), &id)?))
}

/// Delete a source; its deliveries stay
#[utoipa::path(delete, path = "/v1/sources/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn delete_source(caller: Caller, Path(id): Path<Text>) -> Answer<StatusCode> {
    let source = caller.reach_source(&caller.now(), Right::Own, &id)?;
    caller.need_operator_for(source.settings.broker().is_some(), "delete a queue source")?;
    let owner = source.settings.owner().cloned();
    caller.gateway.delete(Kind::Source, owner, id, &caller.by).await?;
    Ok(StatusCode::NO_CONTENT)
}
