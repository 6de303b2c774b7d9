//! `hookledger providers`

use hookledger_providers::{Options, Provider, spell_places};
use serde_json::{Value, json};

use super::output::{self, Format, Table, remark};

pub fn run(format: Format) -> anyhow::Result<()> {
    let mut providers: Vec<_> = hookledger_providers::all().iter().collect();
    providers.sort_by_key(|provider| provider.name);
    let providers: Vec<_> = providers.into_iter().map(describe).collect();
    if format.json {
        return output::json(&providers);
    }
    Table::print_fields(&["name", "trust_mode", "evidence", "setup"], &providers)?;
    remark("\nNone has been checked against a live provider. --json says what each was checked against.");
    Ok(())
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
