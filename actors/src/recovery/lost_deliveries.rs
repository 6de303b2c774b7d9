//! The deliveries that were acknowledged and are no longer in the log, for asking their senders to send them again.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::{DeliveryId, Text, Time};
use serde::Serialize;

use super::{Result, cannot};

const LISTED: usize = 20;

#[derive(Debug, Serialize)]
pub struct LostDelivery {
    pub id: DeliveryId,
    pub received_at: Time,
    pub tenant: Option<Text>,
    pub source: Text,
    pub external_id: Option<Text>,
    pub event_type: Option<Text>,
}

#[derive(Debug, Default, Serialize)]
pub struct LostDeliveries {
    pub count: u64,
    /// The first few.
    pub first: Vec<LostDelivery>,
    /// All of them, one JSON object a line.
    pub file: Option<PathBuf>,
}

/// Makes its file only if there is something to put in it.
pub(super) struct LostList {
    path: PathBuf,
    writer: Option<BufWriter<File>>,
    lost: LostDeliveries,
}

impl LostList {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None, lost: LostDeliveries::default() }
    }

    pub fn add(&mut self, delivery: Delivery) -> Result<()> {
        let Delivery { id, tenant, source, external_id, event_type, .. } = delivery;
        let lost = LostDelivery { id, received_at: id.time(), tenant, source, external_id, event_type };
        let written = self.write(&lost);
        self.lost.count += 1;
        self.lost.first.extend((self.lost.first.len() < LISTED).then_some(lost));
        cannot("write", &self.path, written)
    }

    fn write(&mut self, lost: &LostDelivery) -> io::Result<()> {
        let create = || OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&self.path);
        let writer = self.writer.take().map_or_else(|| create().map(BufWriter::new), Ok)?;
        writeln!(self.writer.insert(writer), "{}", serde_json::to_string(lost)?)
    }

    pub fn finish(self) -> Result<LostDeliveries> {
        let Some(mut writer) = self.writer else { return Ok(self.lost) };
        cannot("write", &self.path, writer.flush().and_then(|()| writer.get_ref().sync_all()))?;
        Ok(LostDeliveries { file: Some(self.path), ..self.lost })
    }
}
