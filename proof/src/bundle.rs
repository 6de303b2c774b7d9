//! An evidence bundle: lines of JSON. The first says what was chosen and holds a checkpoint, each one after it is an
//! event with its proof, and the last signs all of them.

use std::io::BufRead;

use base64::prelude::*;
use hookledger_schemas::limits::LARGEST_BODY;
use hookledger_schemas::{Digest, Position};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use signed_note::Note;

use crate::proofs::require_same;
use crate::text::Lines;
use crate::{Checkpoint, Fault, LONGEST_EVENT_BYTES, ProvenEvent, PublicKey, SigningKey};

const FORMAT: &str = "hookledger-bundle";
const VERSION: u32 = 1;
const LONGEST_LINE_BYTES: usize = (LARGEST_BODY.0 as usize).div_ceil(3) * 4 + LONGEST_EVENT_BYTES;
const SEAL_OPENING: &[u8] = br#"{"seal":"#;

#[derive(Serialize, Deserialize)]
struct Heading {
    format: String,
    version: u32,
    #[serde(default)]
    selection: Value,
    #[serde(default)]
    payloads: bool,
    #[serde(default)]
    checkpoint: String,
}

#[derive(Serialize, Deserialize)]
struct Item {
    #[serde(flatten)]
    proven: ProvenEvent,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Payload>,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    seal: String,
}

/// What became of the body that an event commits to.
#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Payload {
    /// Both in base64.
    Stored {
        salt: String,
        body: String,
    },
    Erased,
    Damaged,
}

impl Payload {
    pub fn stored(salt: &[u8], body: &[u8]) -> Self {
        Self::Stored { salt: BASE64_STANDARD.encode(salt), body: BASE64_STANDARD.encode(body) }
    }
}

/// Its second line is no number, so that it can never pass for a checkpoint.
fn seal_text(lines: Sha256) -> String {
    format!("{FORMAT}\nsha256:{}\n", Digest(lines.finalize().into()))
}

/// Makes a bundle a piece at a time.
pub struct BundleWriter {
    written: Sha256,
    piece: Vec<u8>,
}

impl BundleWriter {
    pub fn new(selection: Value, payloads: bool, checkpoint: String) -> Self {
        let mut writer = Self { written: Sha256::new(), piece: Vec::new() };
        writer.write(&Heading { format: FORMAT.into(), version: VERSION, selection, payloads, checkpoint });
        writer
    }

    pub fn add(&mut self, proven: ProvenEvent, payload: Option<Payload>) {
        self.write(&Item { proven, payload });
    }

    pub fn seal(&mut self, key: &SigningKey) {
        self.write(&Seal { seal: key.sign_text(&seal_text(self.written.clone())) });
    }

    pub fn waiting_bytes(&self) -> usize {
        self.piece.len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.piece)
    }

    fn write(&mut self, line: &impl Serialize) {
        let start = self.piece.len();
        serde_json::to_writer(&mut self.piece, line).expect("a line has only string keys");
        self.piece.push(b'\n');
        self.written.update(&self.piece[start..]);
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct BundleReport {
    /// The filter that the gateway says it applied.
    pub selection: Value,
    /// The size of the checkpoint that the proofs lead to.
    pub size: u64,
    pub events: u64,
    pub deliveries: u64,
    pub payloads: u64,
    pub erased: u64,
    /// The first event whose payload the gateway could not read, and their number. Any fails the bundle.
    #[serde(skip)]
    pub damaged: Option<(Position, u64)>,
}

/// As much of an event as says which body it commits to.
#[derive(Deserialize)]
struct Outline {
    r#type: String,
    data: Value,
}

impl BundleReport {
    fn add(&mut self, Item { proven, payload }: Item, has_payloads: bool) -> Result<(), Fault> {
        let fault = |cause: &str| Fault::at(proven.position, cause);
        let event: Outline = serde_json::from_str(&proven.event).map_err(|_| fault("the line is not an event"))?;
        self.events += 1;
        let commitment = match event.r#type.as_str() {
            "DeliveryReceived" => {
                self.deliveries += 1;
                event.data["sealed"].as_str()
            }
            "DeliveryDuplicated" => event.data["variant"]["sealed"].as_str(),
            _ => None,
        };
        match (commitment.filter(|_| has_payloads), payload) {
            (None, None) => {}
            (None, Some(_)) => return Err(fault("a payload stands beside an event that should have none")),
            (Some(_), None) => return Err(fault("the payload is missing")),
            (Some(_), Some(Payload::Damaged)) => self.damaged.get_or_insert((proven.position, 0)).1 += 1,
            (Some(_), Some(Payload::Erased)) => self.erased += 1,
            (Some(committed), Some(Payload::Stored { salt, body })) => {
                if salted_hash(&salt, &body).is_none_or(|found| found.to_string() != committed) {
                    return Err(fault("the payload is not the one that the event commits to"));
                }
                self.payloads += 1;
            }
        }
        Ok(())
    }
}

/// The salt's length is fixed, or bytes could be moved between it and the body.
fn salted_hash(salt: &str, body: &str) -> Option<Digest> {
    let salt: [u8; 16] = BASE64_STANDARD.decode(salt).ok()?.try_into().ok()?;
    Some(Digest(Sha256::new_with_prefix(salt).chain_update(BASE64_STANDARD.decode(body).ok()?).finalize().into()))
}

/// `held` are checkpoints that the checker had before: each must be the bundle's own.
pub fn check_bundle(bundle: impl BufRead, key: &PublicKey, held: &[Checkpoint]) -> Result<BundleReport, Fault> {
    let mut lines = Lines::new(bundle, "bundle", LONGEST_LINE_BYTES);
    let first = lines.next()?.map_or(&[][..], |(_, line)| line);
    let (heading, mut read) = (heading(first)?, Sha256::new_with_prefix(first).chain_update("\n"));
    let checkpoint = key.open(heading.checkpoint.as_bytes())?;
    require_same(checkpoint, held)?;
    let mut report = BundleReport { selection: heading.selection, size: checkpoint.size, ..BundleReport::default() };
    loop {
        let Some((number, line)) = lines.next()? else {
            return Err(Fault::new(format_args!("the bundle is cut off after {} events", report.events)));
        };
        let unreadable = |error: serde_json::Error| match error.is_eof() {
            true => Fault::new(format_args!("the bundle is cut off in line {number}")),
            false => Fault::new(format_args!("line {number} of the bundle cannot be read: {error}")),
        };
        if line.starts_with(SEAL_OPENING) {
            check_seal(&serde_json::from_slice(line).map_err(unreadable)?, key, read)?;
            return match (lines.next()?, report.damaged) {
                (Some(_), _) => Err(Fault::new("the bundle goes on after its seal")),
                (None, Some((first, count))) => Err(Fault::at(
                    first,
                    format_args!("payloads that the gateway could not read: {count}; all else is sound"),
                )),
                (None, None) => Ok(report),
            };
        }
        read = read.chain_update(line).chain_update("\n");
        let item: Item = serde_json::from_slice(line).map_err(unreadable)?;
        item.proven.check(checkpoint)?;
        report.add(item, heading.payloads)?;
    }
}

fn heading(line: &[u8]) -> Result<Heading, Fault> {
    match serde_json::from_slice::<Heading>(line).ok().filter(|heading| heading.format == FORMAT) {
        Some(heading) if heading.version == VERSION => Ok(heading),
        Some(Heading { version, .. }) => {
            Err(Fault::new(format_args!("the bundle has version {version}, and this hookledger reads {VERSION}")))
        }
        None => Err(Fault::new(format_args!("this is not a bundle, whose first line has the format {FORMAT:?}"))),
    }
}

fn check_seal(Seal { seal }: &Seal, key: &PublicKey, read: Sha256) -> Result<(), Fault> {
    let note = Note::from_bytes(seal.as_bytes()).map_err(|_| Fault::new("the bundle's seal is malformed"))?;
    key.verify(&note).map_err(|error| Fault::new(format_args!("the bundle's seal is refused: {error}")))?;
    if note.text() != seal_text(read).as_bytes() {
        return Err(Fault::new("the bundle is not as it was sealed: lines were dropped, added, moved or changed"));
    }
    Ok(())
}
