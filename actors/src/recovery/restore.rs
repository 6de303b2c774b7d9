//! Makes a ledger from a backup. It is put together beside its place and moved there last, so an interrupted restore
//! leaves no ledger, and never one that lacks the export's erasures.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use hookledger_schemas::command::Command;
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Data, LedgerRestored, NotesErased, Status};
use hookledger_schemas::registry::Registry;
use hookledger_schemas::{Position, Text};
use hookledger_store::{EmbeddedOptions, EmbeddedSnapshot, EmbeddedStore, Keyring, PartId, Store};
use roaring::RoaringTreemap;
use serde::Serialize;

use super::export::{Export, unsigned};
use super::lost_deliveries::LostList;
use super::revocations::Trust;
use super::scribe::Order;
use super::{
    Change, LOG_FOLDER, LostDeliveries, Manifest, PROJECTIONS_FOLDER, Progress, RecoveryError, Result, cannot,
    make_folder, remove_folder, rename,
};
use crate::evidence::{CheckError, check_ledger, checkpoint_key};
use crate::migration::{self, Damage};
use crate::{Error, Ledger};

const BY: &str = "restore";
const STAGING_FOLDER: &str = "restore.unfinished";
const ERASURES_AT_ONCE: usize = 4096;

pub struct Restore<'a> {
    pub backup: &'a Path,
    pub data: &'a Path,
    pub keyring: Keyring,
    /// A later export of the same ledger.
    pub export: Option<&'a mut dyn BufRead>,
    /// Checkpoints for the export, as they were saved.
    pub checkpoints: Option<Vec<u8>>,
    /// Events of the export that no checkpoint covers are applied too. Forged ones could erase payloads, release holds
    /// and move bindings.
    pub trusts_export: bool,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    pub backup: Manifest,
    /// The deliveries that will be sent once work is resumed.
    pub pending: u64,
    pub export: Option<Applied>,
}

/// What the export's later events came to.
#[derive(Debug, Default, Serialize)]
pub struct Applied {
    pub head: Position,
    pub payloads_erased: u64,
    pub changes: Vec<Change>,
    /// Erasures of filters that had not ended. A filter is in no export, so they must be asked for again.
    pub unfinished_erasures: Vec<Text>,
    /// Pending deliveries that had been processed after the backup, and which their targets will get a second time.
    pub processed_since: u64,
    pub deliveries_lost: LostDeliveries,
}

impl Restore<'_> {
    pub fn run(mut self, progress: Progress<'_>) -> Result<Restored> {
        let manifest = Manifest::read(self.backup)?;
        self.check_no_ledger()?;
        if let Some(version) = manifest.keyring_versions.iter().find(|version| !self.keyring.has(**version)) {
            return Err(RecoveryError::Refused(format!(
                "the backup needs version {version} of the keyring, which --keys lacks"
            )));
        }
        let backup: Arc<dyn Store> = Arc::new(EmbeddedSnapshot::open_stopped(&self.backup.join(LOG_FOLDER))?);
        let found = check_ledger(&backup, self.keyring.clone(), &[], &mut |at| progress("verifying", at))?.coverage;
        manifest.check(&found).map_err(CheckError::from)?;
        let key = checkpoint_key(&backup, self.keyring.clone())?;
        let signed = self.checkpoints.as_ref().map_or(Ok(Vec::new()), |saved| key.open_all(saved)).map_err(unsigned)?;
        let export = self.export.take().map(|reader| Export::continuing(reader, &*backup, &signed)).transpose()?;

        make_folder(self.data)?;
        let _alone =
            cannot("lock", self.data, File::open(self.data).and_then(|file| Ok(file.try_lock().map(|()| file)?)))?;
        let staging = self.data.join(STAGING_FOLDER);
        remove_folder(&staging)?;
        let restored = self.stage(&*backup, manifest, export, progress).and_then(|restored| {
            self.check_no_ledger()?;
            remove_folder(&self.data.join(PROJECTIONS_FOLDER))?;
            for name in [PROJECTIONS_FOLDER, LOG_FOLDER] {
                rename(&staging.join(name), &self.data.join(name))?;
            }
            Ok(restored)
        });
        let removed = remove_folder(&staging);
        restored.and_then(|restored| removed.map(|()| restored))
    }

    fn check_no_ledger(&self) -> Result<()> {
        let log = self.data.join(LOG_FOLDER);
        if std::fs::read_dir(&log).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(RecoveryError::Refused(format!(
                "{} holds a ledger, and a restore overwrites none: give another --data, or move it away",
                self.data.display()
            )));
        }
        Ok(())
    }

    fn stage(
        &self,
        backup: &dyn Store,
        manifest: Manifest,
        export: Option<Export<'_>>,
        progress: Progress<'_>,
    ) -> Result<Restored> {
        let staging = self.data.join(STAGING_FOLDER);
        let store = Arc::new(EmbeddedStore::open(&staging.join(LOG_FOLDER), EmbeddedOptions::default())?.0);
        migration::copy(backup, &*store, Damage::Stop, &mut |at| progress("copying", at))?;
        let (keyring, projections) = (self.keyring.clone(), staging.join(PROJECTIONS_FOLDER));
        let ledger = Ledger::open(store.clone(), keyring, &projections, None, &mut |at| progress("folding", at))?;

        let (through, backed_up_at) = (manifest.head, manifest.taken_at);
        let later = Registry::clone(&ledger.projections.registry());
        let restored = LedgerRestored { through, backed_up_at, with_export: export.is_some() };
        ledger.put_on_record(Data::LedgerRestored(restored), BY)?;
        let lost = LostList::new(self.data.join(format!("lost-deliveries-after-{through}.jsonl")));
        let export = export.map(|export| apply(&ledger, export, later, lost, self.trusts_export)).transpose()?;

        let pending = ledger.projections.counts(hookledger_schemas::draft::WHOLE_LEDGER).1.with_status(Status::Pending);
        ledger.save()?;
        store.close()?;
        Ok(Restored { backup: manifest, pending, export })
    }
}

/// `later` begins as the backup's registry.
fn apply(
    ledger: &Ledger,
    mut export: Export<'_>,
    mut later: Registry,
    mut lost: LostList,
    is_trusted: bool,
) -> Result<Applied> {
    let (through, mut applied) = (export.position, Applied::default());
    let (mut erasures, mut processed) = (Vec::new(), RoaringTreemap::new());
    while let Some(event) = export.next_event()? {
        later.apply(&event);
        match &event.data {
            Data::DeliveryReceived(received) => lost.add(Delivery::received(&event, received))?,
            Data::DeliveryProcessed(done) if done.delivery.position() <= through => {
                processed.insert(done.delivery.position());
            }
            Data::PayloadErased(erased) if erased.delivery.position() <= through => erasures.push(erased.delivery),
            _ => {}
        }
        if erasures.len() == ERASURES_AT_ONCE {
            applied.payloads_erased += erase(ledger, &std::mem::take(&mut erasures))?;
        }
    }
    let head = export.position;
    let vouched_for = export.signed_events()?.max(through);
    if vouched_for < head && !is_trusted {
        return Err(RecoveryError::Refused(format!(
            "no checkpoint covers the export after event {vouched_for}: give a later one, or add --trust-export"
        )));
    }
    applied.payloads_erased += erase(ledger, &erasures)?;
    applied.changes = ledger.align_with(&later, Trust::Revocations, BY)?;

    let own = ledger.projections.registry();
    let positions: Vec<_> = own.spent_notes.iter().copied().collect();
    if !positions.is_empty() {
        ledger.erase_notes(&positions)?;
        ledger.put_on_record(Data::NotesErased(NotesErased { positions }), BY)?;
    }

    for position in processed {
        let delivery = ledger.projections.delivery(position).map_err(Error::from)?;
        applied.processed_since += u64::from(delivery.is_some_and(|delivery| delivery.status() == Status::Pending));
    }
    let unfinished = later.erasures.running().filter(|(id, _)| !own.erasures.0.contains_key(*id));
    let unfinished_erasures = unfinished.map(|(id, _)| id.clone()).collect();
    Ok(Applied { head, unfinished_erasures, deliveries_lost: lost.finish()?, ..applied })
}

/// No hold stops these: they were decided against the holds of their time.
fn erase(ledger: &Ledger, deliveries: &[hookledger_schemas::DeliveryId]) -> Result<u64> {
    let holds_version = ledger.projections.registry().keeping.holds_version;
    let orders =
        deliveries.iter().map(|&delivery| Order::from(Command::Erase { delivery, holds_version, reason: None }));
    let events = ledger.carry_out(orders.collect(), BY)?;
    let parts = events.iter().flat_map(|event| event.data.erases());
    ledger.store.erase(&parts.map(|(position, slot)| PartId { position, slot }).collect::<Vec<_>>())?;
    Ok(events.iter().filter(|event| matches!(event.data, Data::PayloadErased(_))).count() as u64)
}
