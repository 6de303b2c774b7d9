//! Inclusion and consistency proofs, as the API gives them.

use hookledger_schemas::Position;
use serde::{Deserialize, Serialize};
use tlog_tiles::{Hash, record_hash};
use utoipa::ToSchema;

use crate::{Checkpoint, Fault, PublicKey, text};

/// An event, and the way from its leaf to a root.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProvenEvent {
    /// One more than the leaf's index.
    pub position: Position,
    /// The event's line. It is a string, so that no JSON library changes its bytes.
    pub event: String,
    /// RFC 6962's audit path, in base64.
    #[serde(with = "base64_hashes")]
    #[schema(value_type = Vec<String>)]
    pub proof: Vec<Hash>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Inclusion {
    #[serde(flatten)]
    pub proven: ProvenEvent,
    /// The checkpoint's size.
    pub size: u64,
    pub checkpoint: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Consistency {
    pub from: u64,
    pub to: u64,
    /// RFC 6962's consistency proof, in base64.
    #[serde(with = "base64_hashes")]
    #[schema(value_type = Vec<String>)]
    pub proof: Vec<Hash>,
    /// The checkpoint of the size `to`.
    pub checkpoint: String,
}

/// What a proof has shown.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Proven {
    Inclusion { position: Position, size: u64, event: String },
    Consistency { from: u64, to: u64 },
}

impl ProvenEvent {
    pub fn check(&self, Checkpoint { size, root }: Checkpoint) -> Result<(), Fault> {
        let (index, leaf) = (self.position.wrapping_sub(1), record_hash(self.event.as_bytes()));
        tlog_tiles::check_record(&self.proof, size, root, index, leaf).map_err(|_| {
            Fault::at(
                self.position,
                format_args!("the event and its proof do not lead to the checkpoint of size {size}"),
            )
        })
    }
}

impl Consistency {
    pub fn check(&self, older: Checkpoint, newer: Checkpoint) -> Result<(), Fault> {
        let (from, to) = (older.size, newer.size);
        tlog_tiles::check_tree(&self.proof, to, newer.root, from, older.root).map_err(|_| {
            Fault::within(
                1,
                from,
                format_args!("the log of {to} events is not shown to begin with the {from} signed before"),
            )
        })
    }
}

/// Checks either kind of proof. `held` are checkpoints that the checker had before: each must be one that it is about.
pub fn check_proof(saved: &[u8], key: &PublicKey, held: &[Checkpoint]) -> Result<Proven, Fault> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "it lacks the fields of an inclusion proof, and those of a consistency proof")]
    enum Proof {
        Inclusion(Inclusion),
        Consistency(Consistency),
    }

    let unreadable = |cause: &dyn std::fmt::Display| Fault::new(format_args!("the proof cannot be read: {cause}"));
    let json = text::whole(saved).map_err(|cause| unreadable(&cause))?;
    match serde_json::from_str(json).map_err(|error| unreadable(&error))? {
        Proof::Inclusion(Inclusion { proven, checkpoint, .. }) => {
            let checkpoint = key.open(checkpoint.as_bytes())?;
            require_same(checkpoint, held)?;
            proven.check(checkpoint)?;
            Ok(Proven::Inclusion { position: proven.position, size: checkpoint.size, event: proven.event })
        }
        Proof::Consistency(proof) => {
            let (from, newer) = (proof.from, key.open(proof.checkpoint.as_bytes())?);
            let (older, others): (Vec<_>, Vec<_>) = held.iter().copied().partition(|own| own.size == from);
            if older.is_empty() {
                return Err(Fault::new(format_args!(
                    "the proof starts from a checkpoint of size {from}: give that one"
                )));
            }
            require_same(newer, &others)?;
            older.into_iter().try_for_each(|older| proof.check(older, newer))?;
            Ok(Proven::Consistency { from, to: newer.size })
        }
    }
}

pub(crate) fn require_same(signed: Checkpoint, held: &[Checkpoint]) -> Result<(), Fault> {
    let size = signed.size;
    match held.iter().find(|own| **own != signed) {
        None => Ok(()),
        Some(own) if own.size == size => {
            Err(Fault::within(1, size, "two different histories of this size were signed"))
        }
        Some(own) => Err(Fault::new(format_args!(
            "the proofs are for a checkpoint of size {size}; one of size {} takes a consistency proof",
            own.size
        ))),
    }
}

pub(crate) mod base64_hash {
    pub fn serialize<S: serde::Serializer>(hash: &super::Hash, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(hash)
    }
}

mod base64_hashes {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Hash;

    pub fn serialize<S: Serializer>(hashes: &[Hash], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(hashes.iter().map(Hash::to_string))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Hash>, D::Error> {
        Vec::deserialize(deserializer)
    }
}
