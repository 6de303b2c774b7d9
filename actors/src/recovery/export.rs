//! Reads an export that should continue a backup.

use std::io::{BufRead, Read};

use hookledger_proof::{Checkpoint, History, leaf_hash};
use hookledger_schemas::Position;
use hookledger_schemas::event::Event;
use hookledger_store::Store;

use super::losses::is_stand_in;
use super::{EVENTS_PER_READ, RecoveryError, Result};

/// Far above any event, and keeps a file of another kind from being read whole.
const LINE_BYTES: u64 = 64 << 20;

pub(super) struct Export<'a> {
    reader: &'a mut dyn BufRead,
    /// Of the last line read.
    pub position: Position,
    line: Vec<u8>,
    history: History,
}

impl<'a> Export<'a> {
    /// Reads as far as the backup goes, and refuses unless the lines are the backup's own.
    pub fn continuing(reader: &'a mut dyn BufRead, backup: &dyn Store, checkpoints: &[Checkpoint]) -> Result<Self> {
        let mut export = Self { reader, position: 0, line: Vec::new(), history: History::default() };
        checkpoints.iter().try_for_each(|checkpoint| export.history.expect(*checkpoint)).map_err(unsigned)?;
        while let records @ [_, ..] = backup.read(export.position, EVENTS_PER_READ)?.as_slice() {
            for record in records {
                if !export.advance()? {
                    let lines = export.position;
                    let older = format!("the export ends after {lines} events, so it is older than the backup");
                    return Err(RecoveryError::Refused(older));
                }
                // The ledger may have lost an event that the backup still has.
                if export.line != record.line && !is_stand_in(&export.event()?) {
                    return Err(export.fault("it differs from the backup's event, so the export is of another history"));
                }
            }
        }
        Ok(export)
    }

    pub fn next_event(&mut self) -> Result<Option<Event>> {
        self.advance()?.then(|| self.event()).transpose()
    }

    /// Once all has been read: how many of its events the checkpoints vouch for.
    pub fn signed_events(self) -> Result<u64> {
        Ok(self.history.finish().map_err(unsigned)?.covered)
    }

    /// Passes over blank lines, a byte order mark and line endings of either kind.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            let read = self.reader.take(LINE_BYTES).read_until(b'\n', &mut self.line);
            let line = self.position + 1;
            if read.map_err(|cause| RecoveryError::BadExport { line, cause: cause.to_string() })? == 0 {
                return Ok(false);
            }
            if self.line.starts_with("\u{feff}".as_bytes()) {
                self.line.drain(.."\u{feff}".len());
            }
            self.line.truncate(self.line.trim_ascii_end().len());
            if !self.line.is_empty() {
                self.position = line;
                self.history.push(line, "", leaf_hash(&self.line)).map_err(unsigned)?;
                return Ok(true);
            }
        }
    }

    fn event(&self) -> Result<Event> {
        match Event::from_line(&self.line) {
            Ok(event) if event.position == self.position => Ok(event),
            Ok(event) => Err(self.fault(format_args!("it has event {}, and no event may be left out", event.position))),
            Err(cause) => Err(self.fault(format_args!("it is no event: {cause}"))),
        }
    }

    fn fault(&self, cause: impl ToString) -> RecoveryError {
        RecoveryError::BadExport { line: self.position, cause: cause.to_string() }
    }
}

pub(super) fn unsigned(cause: impl std::fmt::Display) -> RecoveryError {
    RecoveryError::Refused(format!("the export does not pass its checkpoint: {cause}"))
}
