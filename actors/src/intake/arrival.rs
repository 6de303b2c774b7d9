//! Where requests and brokers' messages meet: what has been let in is sealed, and described for the journal.

use std::borrow::Cow;
use std::net::IpAddr;

use hookledger_providers::is_plain_id;
use hookledger_schemas::command::{Arrival, Sameness};
use hookledger_schemas::event::{Received, Status, TrustMode};
use hookledger_schemas::limits::CLEAR_ID_BYTES;
use hookledger_schemas::registry::Account;
use hookledger_schemas::{DeliveryId, Key, Position, Text};

use super::kit::Kit;
use crate::sealed::Envelope;
use crate::{Ledger, Result};

/// An arrival and its sealed parts.
pub(crate) type Sealed = (Box<Arrival>, Vec<Vec<u8>>);

pub(crate) struct Admitted<'a> {
    pub source: &'a Text,
    pub source_version: Position,
    pub provider: &'a str,
    pub trust_mode: TrustMode,
    pub verify_detail: Text,
    pub external_id: Option<&'a str>,
    /// The sender chose the id.
    pub is_id_private: bool,
    pub dedup_key: Option<Key>,
    pub event_type: Option<&'a str>,
    pub account: Account,
    pub address: Option<IpAddr>,
    /// Redacted, as the query is.
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub query: Cow<'a, str>,
    pub body: &'a [u8],
}

impl Admitted<'_> {
    /// What only a request has, such as a nonce, is left for the caller to fill in.
    pub fn seal(self, ledger: &Ledger, kit: &Kit) -> Result<Sealed> {
        let id_is_sealed =
            self.external_id.is_some_and(|id| self.is_id_private || id.len() > CLEAR_ID_BYTES || !is_plain_id(id));
        let envelope = Envelope {
            salt: hookledger_store::random(),
            headers: self.headers,
            query: self.query,
            source_ip: self.address,
            external_id: self.external_id.filter(|_| id_is_sealed).map(Cow::Borrowed),
            account: Cow::Borrowed(&self.account),
        };
        let (sealed, parts) = ledger.seal_request(&envelope, self.body)?;
        let received = Received {
            delivery: DeliveryId::default(),
            source: self.source.clone(),
            provider: self.provider.into(),
            family: self.trust_mode.family(),
            trust_mode: self.trust_mode,
            verified: self.trust_mode == TrustMode::Signed,
            verify_detail: self.verify_detail,
            status: Status::Pending,
            external_id: self.external_id.filter(|_| !id_is_sealed).map(Into::into),
            id_is_sealed,
            event_type: self.event_type.map(Into::into),
            action: None,
            payload_size: self.body.len() as u64,
            sealed,
            dedup_key: self.dedup_key,
            item_keys: Vec::new(),
            key_last_used: None,
            nonce: None,
            signed_at: None,
            secret_version: None,
            traceparent: None,
        };
        let arrival = Arrival {
            received,
            installation: None,
            source_version: self.source_version,
            account: self.account,
            is_known_type: kit.known_events.allows(self.event_type),
            sameness: Sameness::Certain,
        };
        Ok((Box::new(arrival), parts))
    }
}

impl Ledger {
    /// `scope` is everything within which the id is unique.
    pub(crate) fn dedup_key(&self, scope: &[&[u8]], id: &str) -> Key {
        let pieces: smallvec::SmallVec<[&[u8]; 8]> = scope.iter().copied().chain([id.as_bytes()]).collect();
        let mut key = self.key("delivery id", &pieces);
        key.0[..8].copy_from_slice(&self.id_digest(id));
        key
    }
}
