//! What a start tells people.

use hookledger_actors::Gateway;
use hookledger_actors::configuration::Hidden;

use super::Node;
use crate::folders::{self, Folders};

pub fn announce(node: &Node, gateway: &Gateway, folders: &Folders, setup: Option<Hidden>) {
    const LISTED_SOURCES: usize = 10;
    let (identity, registry) = (&gateway.ledger.identity, gateway.registry());
    let whole = |path: &std::path::Path| std::path::absolute(path).unwrap_or(path.into()).display().to_string();
    let api = node.admin_url();
    let mut lines = vec![
        format!("hookledger {} is ready", env!("CARGO_PKG_VERSION")),
        format!("  ledger    {} ({})", identity.ledger, identity.environment),
        format!("  data      {}", whole(&folders.data)),
        format!("  keys      {}", whole(&folders.keys)),
        "  back up   with `hookledger backup`, and apart from that the keys: no payload opens without them".into(),
        format!("  console   {api}/console/ (`hookledger setup` prints a link that signs you in)"),
        format!("  API       {api} (token in {})", folders::admin_token_place(&folders.keys)),
    ];
    lines.extend(
        setup.map(|token| format!("  set up    {api}/auth/setup?token={} (once, within an hour)", token.expose())),
    );
    let receiving = registry.sources.iter().filter(|(_, source)| registry.is_receiving(source));
    let (queues, open): (Vec<_>, Vec<_>) = receiving.partition(|(_, source)| source.settings.broker().is_some());
    lines.extend(queues.iter().map(|(id, source)| {
        let warning = source.settings.warning().map(|warning| format!(": {warning}")).unwrap_or_default();
        format!("  queue     {id} ({}){warning}", source.settings.provider)
    }));
    let listed = open.iter().take(LISTED_SOURCES);
    lines.extend(
        listed.map(|(id, source)| format!("  webhook   {} ({})", node.webhook_url(id), source.settings.provider)),
    );
    match open.len() {
        0 if queues.is_empty() => lines.push(format!(
            "  webhook   {}: no source yet; set GITHUB_WEBHOOK_SECRET, or run `hookledger init`",
            node.webhook_url("{source}")
        )),
        count if count > LISTED_SOURCES => lines.push(format!("  webhook   and {} more", count - LISTED_SOURCES)),
        _ => {}
    }
    if registry.is_paused {
        const PAUSED: &str = "sending and retention wait, after a restore or a repair, until `hookledger resume`";
        lines.push(format!("  PAUSED    {PAUSED}"));
        tracing::warn!("{PAUSED}");
    }
    // A closed standard output is no reason to drop webhooks.
    drop(std::io::Write::write_all(&mut std::io::stdout(), (lines.join("\n") + "\n").as_bytes()));
    tracing::info!(ledger = %identity.ledger, ingress = %node.ingress, admin = %node.admin, head = gateway.ledger.projections.head(), "ready");
}
