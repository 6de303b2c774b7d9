//! A request whose id was seen before. Comparing bodies needs the first one's salt from its sealed part, so it is
//! done here and not in the journal.

use std::sync::Arc;

use hookledger_providers::Provider;
use hookledger_schemas::command::{Command, Declined};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::event::{Status, Variant};
use hookledger_schemas::limits::VARIANTS;
use hookledger_schemas::{Key, Position};

use super::verifier::Seen;
use super::{Inbound, Reception, Rejection};
use crate::sealed::{Stored, unless_damaged};
use crate::{Error, Gateway, Ledger, Result};

#[derive(PartialEq)]
enum Likeness {
    Known,
    Other,
    /// It is, or may be, a body that has been damaged: worth keeping, and no conflict.
    Lost,
}

fn compare(ledger: &Ledger, first: &Delivery, body: &[u8]) -> Result<Likeness> {
    // Only the sizes are left to compare it with.
    if first.erased.is_some() {
        let mut sizes = first.variants.iter().map(|(_, variant)| variant.payload_size).chain([first.payload_size]);
        return Ok(if sizes.any(|size| size == body.len() as u64) { Likeness::Known } else { Likeness::Other });
    }
    let mut likeness = Likeness::Other;
    for stored in Stored::all_of(first) {
        match unless_damaged(ledger.has_body(stored, body))? {
            Some(true) if ledger.is_readable(stored)? => return Ok(Likeness::Known),
            Some(true) | None => likeness = Likeness::Lost,
            Some(false) => {}
        }
    }
    Ok(likeness)
}

impl Gateway {
    pub(super) async fn repeat(
        self: &Arc<Self>,
        provider: &Provider,
        inbound: &Arc<Inbound>,
        seen: Seen,
    ) -> Result<Reception> {
        let (Seen { first, may_keep_variant, own, parts, nonce, is_body_signed, kit }, inbound) =
            (seen, inbound.clone());
        let (first, likeness) = self
            .blocking(move |gateway| {
                let first = gateway.first_at(first)?;
                compare(&gateway.ledger, &first, &inbound.body).map(|likeness| (first, likeness))
            })
            .await?;
        if likeness == Likeness::Other && provider.sender_chooses_ids {
            return Ok(Reception::Refused(Rejection::ID_CONFLICT));
        }
        let has_room = may_keep_variant && first.erased.is_none() && first.variants.len() < VARIANTS;
        let variant = (likeness != Likeness::Known && has_room).then_some(own);
        let parts = if variant.is_some() { parts } else { Vec::new() };
        // A nonce that does not cover the body is spent if it is fresh, and may also come again in a retry.
        let spare_parts = (nonce.is_some() && !is_body_signed).then(|| parts.clone());
        let recorded = self.record_repeat(&first, variant, nonce, parts, &kit.by).await;
        match (recorded, spare_parts) {
            (Err(Error::Declined(Declined::UsedNonce)), Some(parts)) => {
                self.record_repeat(&first, variant, None, parts, &kit.by).await?;
            }
            (recorded, _) => recorded?,
        }
        Ok(Reception::Stored { id: first.id, is_duplicate: true })
    }

    async fn record_repeat(
        &self,
        first: &Delivery,
        variant: Option<Variant>,
        nonce: Option<Key>,
        parts: Vec<Vec<u8>>,
        by: &str,
    ) -> Result<()> {
        let Some(repeat) = self.repeat_of(first, variant, nonce) else { return Ok(()) };
        self.journal.command(repeat, parts, by).await.map(drop)
    }

    /// A message's dedup key covers its body, so there is nothing to compare.
    pub(crate) async fn repeat_messages(self: &Arc<Self>, firsts: Vec<Position>, by: &str) -> Result<()> {
        if firsts.is_empty() {
            return Ok(());
        }
        let repeats = self.blocking(move |gateway| {
            let repeat = |first| gateway.first_at(first).map(|first| gateway.repeat_of(&first, None, None)).transpose();
            firsts.into_iter().filter_map(repeat).collect()
        });
        self.journal.commands(repeats.await?, by).await.map(drop)
    }

    fn first_at(&self, position: Position) -> Result<Arc<Delivery>> {
        let first = self.ledger.projections.delivery(position)?;
        first.ok_or_else(|| Error::unavailable("the dedup index names a missing delivery"))
    }

    /// None when it changes nothing and has been counted with a flood.
    fn repeat_of(&self, first: &Delivery, variant: Option<Variant>, nonce: Option<Key>) -> Option<Command> {
        let is_requeued = first.status() == Status::Failed && first.erased.is_none();
        let changes_something = variant.is_some() || nonce.is_some() || is_requeued;
        (changes_something || !self.floods.counts_duplicate(first)).then_some(Command::Repeat {
            delivery: first.id,
            variant,
            nonce,
        })
    }
}
