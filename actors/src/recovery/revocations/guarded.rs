//! Sources and targets, whose credentials may have been replaced or lost.

use std::sync::Arc;

use hookledger_schemas::event::{Data, Kind, NOTE_SLOT, Origin, Saved};
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Source, Target};
use hookledger_schemas::{Key, Position, Text};
use hookledger_store::{Part, PartId};

use super::{Plan, Trust, saved};
use crate::recovery::Result;
use crate::sealed::unless_damaged;

const SECRET_NEEDED: &str = "disabled until it is saved again with its secrets";

/// A source's or a target's settings.
pub(super) trait Guarded: Clone {
    const KIND: Kind;
    fn enabled(&mut self) -> &mut bool;
    fn saved(saved: Box<Saved<Self>>) -> Data;

    /// Says whether that changed it.
    fn take_retention(&mut self, _later: &Self) -> bool {
        false
    }
}

impl Guarded for Source {
    const KIND: Kind = Kind::Source;

    fn enabled(&mut self) -> &mut bool {
        &mut self.enabled
    }

    fn saved(saved: Box<Saved<Self>>) -> Data {
        Data::SourceSaved(saved)
    }

    fn take_retention(&mut self, later: &Self) -> bool {
        std::mem::replace(&mut self.retention, later.retention) != later.retention
    }
}

impl Guarded for Target {
    const KIND: Kind = Kind::Target;

    fn enabled(&mut self) -> &mut bool {
        &mut self.enabled
    }

    fn saved(saved: Box<Saved<Self>>) -> Data {
        Data::TargetSaved(saved)
    }
}

impl Plan<'_> {
    pub(super) fn align_guarded<T: Guarded>(
        &mut self,
        tenant: Option<&Text>,
        id: &Text,
        own: Option<&Arc<Entry<T>>>,
        later: &Entry<T>,
    ) -> Result<()> {
        let is_outdated = self.is_outdated(own.map(Arc::as_ref), later);
        let mut kept = match own {
            _ if is_outdated && self.trust == Trust::Everything => later,
            Some(own) if own.origin == Origin::Api => own,
            _ => return Ok(()),
        };
        let mut object = saved(id, kept);
        let is_disabled = *object.settings.enabled() && !*later.settings.clone().enabled();
        let has_new_retention = object.settings.take_retention(&later.settings);
        let is_replaced = kept.credentials != later.credentials;
        if let Some(own) = own.filter(|own| own.origin == Origin::Api && own.credentials == kept.credentials)
            && self.sealed_credentials(own.version, own.credentials)?.is_some()
        {
            kept = own;
        }
        let sealed = if is_replaced { None } else { self.sealed_credentials(kept.version, kept.credentials)? };
        let action = if is_replaced || (object.sealed_credentials().is_some() && sealed.is_none()) {
            object.credentials = None;
            SECRET_NEEDED
        } else if is_disabled {
            "disabled"
        } else if is_outdated && self.trust == Trust::Everything {
            "brought up to date"
        } else if has_new_retention {
            "given its later retention"
        } else {
            return Ok(());
        };
        *object.settings.enabled() &= !is_disabled && action != SECRET_NEEDED;
        self.add((T::KIND.word(), tenant, id), action, T::saved(object));
        self.seal_with_last(sealed.into_iter().collect());
        Ok(())
    }

    /// Credentials as they are stored, if they open. They are bound to their name, so another event may carry them.
    fn sealed_credentials(&self, position: Position, name: Option<Key>) -> Result<Option<Vec<u8>>> {
        let opened = name.map(|name| unless_damaged(self.ledger.note::<serde::de::IgnoredAny>(position, name)));
        if opened.transpose()?.flatten().is_none() {
            return Ok(None);
        }
        Ok(match self.ledger.store.part(PartId { position, slot: NOTE_SLOT })? {
            Part::Stored(sealed) => Some(sealed),
            Part::Erased | Part::Missing => None,
        })
    }
}
