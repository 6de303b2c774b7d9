//! The installations actor. Webhooks about an installation may come in any order, so after each it asks GitHub how the
//! installation stands; and once one is bound, it hands over what was ignored for want of that.

use std::sync::Arc;
use std::time::Duration;

use hookledger_identity::Person;
use hookledger_identity::github::Installation;
use hookledger_projections::Order;
use hookledger_schemas::access::person_by;
use hookledger_schemas::command::{Claim, Command, InstallationNews};
use hookledger_schemas::event::{Data, InstallationChecked, InstallationUnbound, Status};
use hookledger_schemas::installations::Unchecked;
use hookledger_schemas::{Position, Text};
use serde::Deserialize;

use crate::search::Search;
use crate::{Error, Gateway, Result, SYSTEM, clock};

const RETRY: Duration = Duration::from_secs(30);
const PAGE: usize = 500;

/// What the body of an `installation` event says. The type comes in a header that is not signed, so the body must be
/// one that no other event has: an installation with its account.
pub(crate) fn news_in(body: &[u8]) -> Option<Box<InstallationNews>> {
    #[derive(Deserialize)]
    struct Body {
        action: Text,
        installation: Installation,
    }

    let Body { action, installation } = serde_json::from_slice(body).ok()?;
    Some(Box::new(InstallationNews { id: installation.id, action, account: installation.account?.login }))
}

pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    gateway.cluster.until_on_duty().await;
    let (mut reconfigured, unchecked) =
        (gateway.reconfigured.subscribe(), gateway.registry().installations.unchecked.clone());
    let mut failure = None;
    for own in unchecked.values() {
        if let Err(error) = gateway.check_installation(own).await {
            failure = Some(error);
        }
    }
    let is_new = |(id, own): (&Text, &Unchecked)| unchecked.get(id) != Some(own);
    let news = async {
        while !gateway.registry().installations.unchecked.iter().any(is_new) && reconfigured.changed().await.is_ok() {}
    };
    match failure {
        None => news.await,
        Some(error) => {
            tracing::warn!(%error, "an installation cannot be checked yet");
            drop(tokio::time::timeout(RETRY, news).await);
        }
    }
    Ok(())
}

impl Gateway {
    /// The caller has had it from GitHub that the installation is the person's. With no tenant, they get a new one.
    pub async fn claim_installation(
        self: &Arc<Self>,
        source: Text,
        (installation, account): (u64, String),
        tenant: Option<Text>,
        person: Person,
    ) -> Result<()> {
        let (claimant, parts) = self.seal_person(person).await?;
        let claim = Command::Claim(Box::new(Claim { installation, source, account, tenant, claimant }));
        self.journal.command(claim, parts, &person_by(claimant.person)).await.map(drop)
    }

    async fn check_installation(self: &Arc<Self>, own: &Unchecked) -> Result<()> {
        let Unchecked { installation, source, since: through } = own.clone();
        self.hand_over_ignored(installation, &source).await?;
        if let Some(app) = self.registry().app_of(&source) {
            let (settings, app) = (self.github()?, self.app(app).await?);
            let found = settings.github.installation(&app.key, installation, clock::now()).await;
            let command = match found.map_err(Error::unavailable)? {
                Some(Installation { account, .. }) => {
                    Command::Bind { installation, source: source.clone(), account: account.and_then(|own| own.login) }
                }
                None => {
                    let (tenant, source) = match self.registry().binding(&source, installation).cloned() {
                        Some(binding) => (Some(binding.tenant), binding.source),
                        None => (None, source.clone()),
                    };
                    let unbound = InstallationUnbound { installation, source, deleted: true };
                    Command::Record { tenant, data: Data::InstallationUnbound(unbound) }
                }
            };
            self.journal.command(command, Vec::new(), SYSTEM).await?;
        }
        self.record(None, Data::InstallationChecked(InstallationChecked { installation, source, through }), SYSTEM)
            .await
    }

    async fn hand_over_ignored(self: &Arc<Self>, id: u64, source: &Text) -> Result<()> {
        let mut first = self.registry().binding(source, id).map(|_| 0);
        while let Some(from) = first {
            let search = Search { source: Some(source.clone()), status: Some(Status::Ignored), ..Search::default() };
            let next_page = move |gateway: &Self| {
                let page = gateway.ledger.page(
                    &gateway.ledger.query(search)?,
                    from..=Position::MAX,
                    Order::OldestFirst,
                    PAGE,
                )?;
                let mut orders =
                    page.deliveries.iter().map(|own| gateway.replay_order(own, None)).collect::<Result<Vec<_>>>()?;
                orders.retain(|order| order.account.installation == Some(id));
                Ok((orders, page.stopped_at))
            };
            let (orders, stopped_at) = self.blocking(next_page).await?;
            self.journal
                .commands(orders.into_iter().map(|order| Command::Replay(Box::new(order))).collect(), SYSTEM)
                .await?;
            first = stopped_at.map(|position| position + 1);
        }
        Ok(())
    }
}
