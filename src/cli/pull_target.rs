//! Finds, or makes, the pull target that `listen` takes deliveries from.

use anyhow::{Context, bail, ensure};
use hookledger_schemas::DEFAULT_TENANT;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::{Api, within};
use super::output::{plain, remark};
use crate::arguments;

const DEFAULT_NAME: &str = "listen";

#[derive(clap::Args)]
pub struct Choice {
    /// The pull target's tenant
    #[arg(long, value_parser = arguments::name)]
    tenant: Option<String>,
    /// The pull target [default: the only one that the token can see]
    #[arg(long, value_parser = arguments::name)]
    target: Option<String>,
    /// Make the pull target if it is missing, with a route that gives it every delivery
    #[arg(long)]
    create: bool,
}

impl Choice {
    /// The tenant and the target.
    pub async fn resolve(&self, api: &Api) -> anyhow::Result<(String, String)> {
        if let (Some(tenant), Some(target), false) = (&self.tenant, &self.target, self.create) {
            return Ok((tenant.clone(), target.clone()));
        }
        let targets = match api.targets(self.tenant.as_deref()).await {
            Err(error) if error.has_status(StatusCode::FORBIDDEN) => {
                bail!("this token may not list or make targets; name its own with --tenant and --target")
            }
            targets => targets?.context("there are too many tenants to look through; give --tenant")?,
        };
        let is_wanted =
            |target: &&Value| target["kind"] == "pull" && self.target.as_ref().is_none_or(|id| target["id"] == **id);
        let mut found: Vec<_> =
            targets.iter().filter(is_wanted).map(|target| (plain(&target["tenant"]), plain(&target["id"]))).collect();
        match found.len() {
            0 => self.make(api, &targets).await,
            1 => Ok(found.remove(0)),
            _ => {
                let choices: Vec<_> =
                    found.iter().map(|(tenant, target)| format!("  --tenant {tenant} --target {target}")).collect();
                bail!("there are several pull targets; choose one:\n{}", choices.join("\n"))
            }
        }
    }

    /// Only when asked to, since a pull target keeps deliveries pending for as long as nobody listens.
    async fn make(&self, api: &Api, targets: &[Value]) -> anyhow::Result<(String, String)> {
        let tenant = match (&self.tenant, api.tenants().await?.as_deref()) {
            (Some(tenant), _) | (None, Some([tenant])) => tenant.clone(),
            _ => DEFAULT_TENANT.into(),
        };
        let name = self.target.as_deref().unwrap_or(DEFAULT_NAME);
        let routes: Vec<Value> = api.list(&format!("/v1/tenants/{tenant}/routes")).await?;
        let is_taken = targets.iter().chain(&routes).any(|object| object["tenant"] == *tenant && object["id"] == name);
        ensure!(!is_taken, "{name} is not a pull target, and the name is taken in {tenant}; give another --target");
        let declare = format!(
            "add this to hookledger.toml and send the gateway SIGHUP:\n\n  \
             [targets.{name}]\n  tenant = \"{tenant}\"\n  kind = \"pull\""
        );
        if let Some(fallback) = routes.iter().find(|route| route["fallback"] == true) {
            bail!(
                "there is no pull target, and a route that gave one every delivery would silence the fallback route \
                 {}. Put \"{name}\" among the `targets` of the routes that you want to hear, {declare}",
                plain(&fallback["id"])
            );
        }
        // It comes first, so that no route's `stop` hides a delivery from it.
        let order = routes.iter().filter_map(|route| route["order"].as_i64()).fold(0, i64::min).saturating_sub(1);
        ensure!(
            self.create,
            "there is no pull target to listen to. Run this again with --create, or {declare}\n\n  \
             [routes.{name}]\n  tenant = \"{tenant}\"\n  order = {order}\n  targets = [\"{name}\"]"
        );
        let [target, route] = ["targets", "routes"].map(|collection| within(&tenant, collection, name));
        api.bytes(Method::PUT, &target, Some(&json!({"kind": "pull"}))).await?;
        let routed = api.bytes(Method::PUT, &route, Some(&json!({"order": order, "targets": [name]}))).await;
        routed.with_context(|| format!("the target {name} was made, but no route to it"))?;
        remark(format_args!(
            "Made the pull target and the route {name} in the tenant {tenant}. Deliveries wait there while nobody \
             listens. To remove them: DELETE {route}, then {target}"
        ));
        Ok((tenant, name.into()))
    }
}
