//! Checkpoints: tree heads in the C2SP tlog-checkpoint form, as notes signed with Ed25519.

use std::fmt;

use base64::prelude::*;
use ring::signature::{Ed25519KeyPair, KeyPair};
use signed_note::{Note, NoteError, Signature, StandardVerifier, Verifier, VerifierList};
use tlog_tiles::Hash;

use crate::{Fault, text};

const ORIGIN_PREFIX: &str = "hookledger/";
/// The first byte of a signed note's Ed25519 key.
const ED25519: u8 = 1;
const SIGNATURE_MARK: &str = "— ";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error("{0}")]
    Encoding(&'static str),
    #[error("it is not a verifier key, which is one line such as `{ORIGIN_PREFIX}<ledger id>+<8 hex digits>+<base64>`")]
    NotAKey,
    #[error("it is not a checkpoint, which is an origin, a size, a hash, a blank line and a signature after `—`")]
    NotACheckpoint,
    #[error("it is of the ledger {found:?}, and the key is that of {expected:?}")]
    OtherLedger { found: String, expected: String },
    #[error("it was not signed with this key")]
    OtherKey,
    #[error("its signature is wrong: it was changed after it was signed")]
    Altered,
}

impl From<CheckpointError> for Fault {
    fn from(error: CheckpointError) -> Self {
        Self::new(format_args!("a checkpoint is refused: {error}"))
    }
}

/// A tree head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    pub size: u64,
    pub root: Hash,
}

impl Checkpoint {
    /// What a note says, whoever signed it.
    pub fn claimed_by(note: &[u8]) -> Result<Self, CheckpointError> {
        Self::parse(Note::from_bytes(note).map_err(|_| CheckpointError::NotACheckpoint)?.text())
    }

    fn parse(text: &[u8]) -> Result<Self, CheckpointError> {
        let parsed = tlog_tiles::Checkpoint::from_bytes(text).map_err(|_| CheckpointError::NotACheckpoint)?;
        Ok(Self { size: parsed.size(), root: *parsed.hash() })
    }
}

/// A verifier key in the signed-note format. Its name is the origin of the ledger's checkpoints.
#[derive(Clone)]
pub struct PublicKey {
    text: String,
    verifier: StandardVerifier,
}

impl PublicKey {
    pub fn parse(saved: &[u8]) -> Result<Self, CheckpointError> {
        let text = text::whole(saved).map_err(CheckpointError::Encoding)?.trim();
        Ok(Self { text: text.into(), verifier: StandardVerifier::new(text).map_err(|_| CheckpointError::NotAKey)? })
    }

    pub fn origin(&self) -> &str {
        self.verifier.name()
    }

    /// One note, exactly as it was signed. Signatures of others, such as witnesses, are passed over.
    pub fn open(&self, note: &[u8]) -> Result<Checkpoint, CheckpointError> {
        let note = Note::from_bytes(note).map_err(|_| CheckpointError::NotACheckpoint)?;
        let checkpoint = Checkpoint::parse(note.text())?;
        let found = String::from_utf8_lossy(note.text()).lines().next().unwrap_or_default().to_owned();
        if found != self.origin() {
            return Err(CheckpointError::OtherLedger { found, expected: self.origin().into() });
        }
        self.verify(&note).map(|()| checkpoint)
    }

    /// One or more notes in a row, as a person may have saved them.
    pub fn open_all(&self, saved: &[u8]) -> Result<Vec<Checkpoint>, CheckpointError> {
        let (mut checkpoints, mut note) = (Vec::new(), String::new());
        let mut lines = text::whole(saved).map_err(CheckpointError::Encoding)?.lines().map(str::trim_end).peekable();
        while let Some(line) = lines.next() {
            if note.is_empty() && line.is_empty() {
                continue;
            }
            note.extend([line, "\n"]);
            if line.starts_with(SIGNATURE_MARK) && lines.peek().is_none_or(|next| !next.starts_with(SIGNATURE_MARK)) {
                checkpoints.push(self.open(std::mem::take(&mut note).as_bytes())?);
            }
        }
        if checkpoints.is_empty() || !note.is_empty() { Err(CheckpointError::NotACheckpoint) } else { Ok(checkpoints) }
    }

    pub(crate) fn verify(&self, note: &Note) -> Result<(), CheckpointError> {
        match note.verify(&VerifierList::new(vec![Box::new(self.verifier.clone())])) {
            Ok(_) => Ok(()),
            Err(NoteError::UnverifiedNote) => Err(CheckpointError::OtherKey),
            Err(_) => Err(CheckpointError::Altered),
        }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

pub struct SigningKey {
    pair: Ed25519KeyPair,
    public: PublicKey,
}

impl SigningKey {
    /// The ledger's id has no white space and no `+`.
    pub fn new(ledger: impl fmt::Display, seed: &[u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        let (name, key) = (format!("{ORIGIN_PREFIX}{ledger}"), [&[ED25519], pair.public_key().as_ref()].concat());
        let text = format!("{name}+{:08x}+{}", signed_note::key_id(&name, &key), BASE64_STANDARD.encode(&key));
        Self { pair, public: PublicKey::parse(text.as_bytes()).expect("a ledger's id makes a valid name") }
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn sign(&self, Checkpoint { size, root }: Checkpoint) -> String {
        self.sign_text(&format!("{}\n{size}\n{root}\n", self.public.origin()))
    }

    pub(crate) fn sign_text(&self, text: &str) -> String {
        let (verifier, signed) = (&self.public.verifier, self.pair.sign(text.as_bytes()));
        let signature = Signature::new(verifier.name().into(), verifier.key_id(), signed.as_ref().into());
        let note = signature.and_then(|signature| Note::new(text.as_bytes(), &[signature]));
        String::from_utf8(note.expect("the name and the text are plain").to_bytes()).expect("a note is UTF-8")
    }
}
