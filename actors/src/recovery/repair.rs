//! Gets a ledger with damaged files or lost keys going again, and puts the loss on record.
//!
//! The store mends its files, with stand-ins for lost events. What those events did is taken from the projections, if
//! they had seen them; otherwise whatever they might have revoked is revoked.

use std::path::Path;
use std::sync::Arc;

use hookledger_projections::Projections;
use hookledger_schemas::Position;
use hookledger_schemas::command::Command;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{
    Data, Event, EventLost, Failed, KeyringVersionRetired, LedgerCreated, LedgerRepaired, Origin, Status,
    TornTailSetAside,
};
use hookledger_schemas::registry::Registry;
use hookledger_store::{
    DIGEST_KEY, EmbeddedOptions, EmbeddedSnapshot, EmbeddedStore, KeyId, Keyring, RepairOptions, Sealer, Store,
    StoreError, keyring_versions,
};
use serde::Serialize;

use super::losses::{BY, Losses};
use super::lost_deliveries::LostList;
use super::revocations::Trust;
use super::scribe::Order;
use super::{
    Change, LOG_FOLDER, LostDeliveries, PROJECTIONS_FOLDER, Progress, RecoveryError, Result, identity_of,
    remove_folder, rename,
};
use crate::evidence::{first_contradicted_checkpoint, newest_checkpoint};
use crate::{Error, Ledger, clock};

/// The old projections stay in place until the loss is on record, so that a second try finds them too.
const NEW_PROJECTIONS_FOLDER: &str = "projections.unfinished";
const NO_IDENTITY: &str = "the first event, which names the ledger, is lost: give --ledger, which is in the keys folder's ledger.id, and --environment";

pub struct Keys {
    pub keyring: Keyring,
    /// The operator has said that what the keyring does not open is lost for good.
    pub are_lost: bool,
}

pub struct Repair<'a> {
    pub data: &'a Path,
    pub keys: Keys,
    /// For when the first event is lost and the projections are too.
    pub identity: Option<LedgerCreated>,
}

#[derive(Debug, Serialize)]
pub struct Repaired {
    /// Of the `LedgerRepaired`.
    pub position: Position,
    #[serde(flatten)]
    pub record: LedgerRepaired,
    /// The events that have lost a sealed part.
    pub unreadable: u64,
    /// Whether the projections had seen every lost event, and so showed what those did.
    pub losses_known: bool,
    pub deliveries_lost: LostDeliveries,
    pub changes: Vec<Change>,
    pub paused: bool,
}

impl Repair<'_> {
    /// None when nothing was wrong.
    pub fn run(self, progress: Progress<'_>) -> Result<Option<Repaired>> {
        let witness = self.look_first()?;
        let (store, torn_tail) = self.mend_files(witness.as_ref())?;
        let mut record = self.mend_keys_and_checkpoints(&store)?;
        let store = Arc::new(store);
        let (losses, later) = self.find_losses(store.clone(), witness.as_ref(), progress)?;
        (record.events_lost, record.parts_lost) = (losses.event_stretches(), losses.part_stretches());
        record.set_aside = store.files_set_aside()?;
        record.set_aside.retain(|name| !losses.set_aside.contains(name));
        if record == LedgerRepaired::default() && !store.is_under_repair() && torn_tail.is_none() {
            return Ok(store.close().map(|()| None)?);
        }

        let losses_known = losses.events.max() <= witness.as_ref().map(Projections::head);
        let deliveries_lost = self.list_lost(witness, &losses)?;
        let (old, new) = (self.data.join(PROJECTIONS_FOLDER), self.data.join(NEW_PROJECTIONS_FOLDER));
        remove_folder(&new)?;
        let folder = if losses.events.is_empty() { &old } else { &new };
        let ledger = Ledger::open(store.clone(), self.keys.keyring, folder, None, &mut |at| progress("folding", at))?;
        torn_tail.map(|tail| ledger.put_on_record(Data::TornTailSetAside(tail), BY)).transpose()?;
        let mut later = later.unwrap_or_else(|| Registry::clone(&ledger.projections.registry()));
        if !losses_known {
            leave_out_the_doubtful(&mut later, &losses);
        }
        settle_deliveries(&ledger, &losses)?;
        let changes = ledger.align_with(&later, Trust::Everything, BY)?;
        if record.keys_lost > 0 {
            let needed = keyring_versions(&*store)?;
            for &version in
                ledger.projections.registry().keyring.versions.iter().filter(|own| !needed.contains_key(own))
            {
                ledger.put_on_record(Data::KeyringVersionRetired(KeyringVersionRetired { version }), BY)?;
            }
        }
        ledger.put_on_record(Data::LedgerRepaired(record.clone()), BY)?;
        ledger.keep_first_checkpoint()?;
        ledger.save()?;

        let (position, paused) = (ledger.projections.head(), ledger.projections.registry().is_paused);
        drop(ledger);
        if new.exists() {
            if old.exists() {
                rename(&old, &self.data.join(format!("{PROJECTIONS_FOLDER}.{position}.damaged")))?;
            }
            rename(&new, &old)?;
        }
        store.end_repair()?;
        store.close()?;
        let unreadable = losses.parts.len();
        Ok(Some(Repaired { position, record, unreadable, losses_known, deliveries_lost, changes, paused }))
    }

    /// Refuses what can be refused before any change, and opens the projections if they can be of use.
    fn look_first(&self) -> Result<Option<Projections>> {
        let snapshot = match EmbeddedSnapshot::open_stopped(&self.data.join(LOG_FOLDER)) {
            Err(StoreError::Damaged { .. }) => None,
            opened => Some(opened?),
        };
        snapshot.as_ref().map(|snapshot| self.lost_keys(snapshot)).transpose()?;
        let identity = snapshot.and_then(|snapshot| identity_of(&snapshot).ok());
        let folder = self.data.join(PROJECTIONS_FOLDER);
        let witness = folder.exists().then(|| Projections::open(&folder, |_| Ok(true)).ok()).flatten();
        Ok(witness.filter(|witness| {
            let own = witness.registry().ledger.as_ref().map(|own| own.ledger);
            own.is_some() && identity.is_none_or(|identity| Some(identity.ledger) == own)
        }))
    }

    fn mend_files(&self, witness: Option<&Projections>) -> Result<(EmbeddedStore, Option<TornTailSetAside>)> {
        let identity = witness.and_then(|witness| witness.registry().ledger.clone()).or(self.identity.clone());
        let at = clock::now();
        let stand_in = |position| {
            let data = match &identity {
                _ if position > 1 => Data::EventLost(EventLost {}),
                Some(identity) => Data::LedgerCreated(identity.clone()),
                None => return Err(StoreError::Setup(NO_IDENTITY.into())),
            };
            Ok(Event { position, at, tenant: None, by: BY.into(), data }.to_line())
        };
        let options = RepairOptions { reached: witness.map_or(0, Projections::head), stand_in: &stand_in };
        let (store, recovery) =
            EmbeddedStore::repair(&self.data.join(LOG_FOLDER), EmbeddedOptions::default(), &options)?;
        Ok((store, recovery.torn_tail.as_ref().map(super::torn::described)))
    }

    fn lost_keys(&self, store: &dyn Store) -> Result<Vec<KeyId>> {
        let (ids, mut lost) = (store.key_ids()?, Vec::new());
        for &id in &ids {
            lost.extend(store.key(id)?.filter(|wrapped| !self.keys.keyring.opens(id, wrapped)).map(|_| id));
        }
        let cause = match lost.len() {
            _ if self.keys.are_lost => return Ok(lost),
            0 if ids.contains(&DIGEST_KEY) => return Ok(lost),
            0 => "the log has no digest key. Put its data-keys file back, or finish the migration into it".into(),
            count => format!("the keyring does not open {count} of the {} data keys. Mount the right keys", ids.len()),
        };
        Err(RecoveryError::Refused(format!("{cause}; only if the keys are lost for good, add --keys-lost")))
    }

    fn mend_keys_and_checkpoints(&self, store: &EmbeddedStore) -> Result<LedgerRepaired> {
        let lost = self.lost_keys(store)?;
        let digest_key_replaced = lost.contains(&DIGEST_KEY) || store.key(DIGEST_KEY)?.is_none();
        // The key that signs checkpoints comes from the digest key.
        let from = if digest_key_replaced { Some(1) } else { first_contradicted_checkpoint(store)? };
        from.map(|size| store.set_checkpoints_aside(size)).transpose()?;
        let from = if store.head()? > 1 && newest_checkpoint(store)?.is_none() { from.or(Some(1)) } else { from };
        if !lost.is_empty() {
            store.set_keys_aside(&lost)?;
        }
        if digest_key_replaced {
            store.add_key(DIGEST_KEY, &self.keys.keyring.wrap_new_secret(DIGEST_KEY))?;
        }
        let keys_lost = lost.len() as u64;
        Ok(LedgerRepaired { keys_lost, digest_key_replaced, checkpoints_lost_from: from, ..LedgerRepaired::default() })
    }

    /// Also gives the configuration with those of the lost events that the projections had seen.
    fn find_losses(
        &self,
        store: Arc<dyn Store>,
        witness: Option<&Projections>,
        progress: Progress<'_>,
    ) -> Result<(Losses, Option<Registry>)> {
        let identity = identity_of(&*store)?;
        let sealer = Sealer::open(store.clone(), self.keys.keyring.clone(), identity.ledger, &identity.environment)?;
        let seen = witness.map_or(0, Projections::head);
        let mut later = witness.map(|witness| Registry::clone(&witness.registry())).unwrap_or_default();
        let fold = |event: &Event| {
            if event.position > seen {
                later.apply(event);
            }
        };
        let losses = Losses::find(&*store, &sealer, fold, progress)?;
        let has_seen_any = losses.events.min().is_some_and(|first| first <= seen);
        Ok((losses, has_seen_any.then_some(later)))
    }

    fn list_lost(&self, witness: Option<Projections>, losses: &Losses) -> Result<LostDeliveries> {
        let (Some(witness), Some(first)) = (witness, losses.events.min()) else { return Ok(LostDeliveries::default()) };
        let mut list = LostList::new(self.data.join(format!("lost-deliveries-from-{first}.jsonl")));
        for position in &losses.events {
            // Damaged projections are no reason to stop.
            if let Ok(Some(delivery)) = witness.delivery(position) {
                list.add(Arc::unwrap_or_clone(delivery))?;
            }
        }
        list.finish()
    }
}

/// Leaves out what a lost event might have revoked without a trace. Changing an object that has credentials does
/// leave one, since they are then erased.
fn leave_out_the_doubtful(later: &mut Registry, losses: &Losses) {
    for hash in losses.registry_then.tokens.keys() {
        later.tokens.remove(hash);
    }
    for id in losses.registry_then.access.members.keys() {
        later.access.members.get_mut(id).map(Arc::make_mut).into_iter().for_each(|member| member.role = None);
    }
    for (id, source) in &later.sources.clone() {
        if source.origin == Origin::Api && source.credentials.is_none() && Some(source.version) < losses.events.max() {
            Arc::make_mut(&mut later.sources[id]).settings.enabled = false;
        }
    }
}

/// Records again the erasures that only the store remembers, and fails what a lost event left with no next step.
fn settle_deliveries(ledger: &Ledger, losses: &Losses) -> Result<()> {
    let delivery = |position| ledger.projections.delivery(position).map_err(Error::from);
    let (holds_version, mut orders) = (ledger.projections.registry().keeping.holds_version, Vec::new());
    for stretch in losses.event_stretches().into_iter().filter(|stretch| stretch.first > 1) {
        let Some(id) = ledger.event(stretch.first - 1)?.data.delivery() else { continue };
        if let Some(stuck) =
            delivery(id.position())?.filter(|own| own.status() == Status::Pending && own.slots().is_empty())
        {
            let failed = Failed { delivery: id, reason: "events_lost".into(), route: None };
            orders.push(Order::record(stuck.tenant.as_ref(), Data::DeliveryFailed(failed)));
        }
    }
    // With no event lost, an erased part that nothing accounts for is a loss and not an erasure.
    for position in losses.erased.iter().take_while(|position| Some(*position) < losses.events.max()) {
        let erase = |own: Arc<Delivery>| Command::Erase { delivery: own.id, holds_version, reason: None };
        orders.extend(delivery(position)?.map(erase).map(Order::from));
    }
    ledger.carry_out(orders, BY).map(drop)
}
