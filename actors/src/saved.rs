//! Opening and discarding the saved projections. They are the only witness of a log that has lost its end, so what they
//! show of that is noted in a file: any command may find it out, but only a gateway puts it on record.

use std::path::Path;

use hookledger_projections::{Error, Mark, Projections};
use hookledger_schemas::Position;
use hookledger_schemas::event::{Data, Event, LogFoundShortened};
use hookledger_store::Store;
use uuid::Uuid;

use crate::{Gateway, OpenError, SYSTEM};

/// Holds the position that the log had once reached.
const SHORTENED_FILE: &str = "shortened-from";

/// Those that are damaged, of another version or not of this log give way to empty ones.
pub(crate) fn open(store: &dyn Store, ledger: Uuid, folder: &Path) -> Result<Projections, OpenError> {
    match open_as_they_are(store, folder) {
        Err(error) if error.is_damage() => {
            tracing::warn!(%error, "discarding the projections and folding the whole log again");
            discard(folder, lost_end(store, ledger, &error)?)?;
            Ok(open_as_they_are(store, folder)?)
        }
        opened => Ok(opened?),
    }
}

/// Has the next opening of the ledger fold the whole log.
pub fn discard_projections(store: &dyn Store, folder: &Path) -> Result<(), OpenError> {
    let first = store.read(0, 1)?.pop().and_then(|record| Event::from_line(&record.line).ok());
    let Some(Data::LedgerCreated(identity)) = first.map(|event| event.data) else { return Err(OpenError::NoIdentity) };
    let error = open_as_they_are(store, folder).err();
    let reached = error.map(|error| lost_end(store, identity.ledger, &error)).transpose()?.flatten();
    Ok(discard(folder, reached)?)
}

fn open_as_they_are(store: &dyn Store, folder: &Path) -> Result<Projections, Error> {
    Projections::open(folder, |mark: &Mark| {
        let records = store.read(mark.position - 1, 1).map_err(std::io::Error::other)?;
        Ok(records.first().is_some_and(|record| record.line == mark.line))
    })
}

/// The position that the projections had reached, if the log has lost that event. Other nodes may have made it longer
/// again since.
fn lost_end(store: &dyn Store, own: Uuid, error: &Error) -> Result<Option<Position>, OpenError> {
    let &Error::NotOfThisLog { reached, ref ledger } = error else { return Ok(None) };
    let head = store.head()?;
    if !ledger.as_ref().map_or(reached > head && head > 1, |theirs| theirs.ledger == own) {
        return Ok(None);
    }
    tracing::error!(head, reached, "the log is shorter than it was: it has been cut, or restored from a backup");
    Ok(Some(reached))
}

fn discard(folder: &Path, reached: Option<Position>) -> Result<(), Error> {
    let reached = reached.or_else(|| once_reached(folder));
    std::fs::remove_dir_all(folder)?;
    if let Some(reached) = reached {
        std::fs::create_dir(folder)?;
        std::fs::write(folder.join(SHORTENED_FILE), reached.to_string())?;
    }
    Ok(())
}

fn once_reached(folder: &Path) -> Option<Position> {
    std::fs::read_to_string(folder.join(SHORTENED_FILE)).ok()?.parse().ok()
}

impl Gateway {
    pub(crate) async fn record_any_shortening(&self) -> crate::Result<()> {
        let Some(reached) = once_reached(&self.ledger.scratch) else { return Ok(()) };
        tracing::warn!("legal holds may have been lost, so nothing expires until `hookledger resume`");
        self.record(None, Data::LogFoundShortened(LogFoundShortened { reached }), SYSTEM).await?;
        std::fs::remove_file(self.ledger.scratch.join(SHORTENED_FILE)).map_err(crate::Error::unavailable)
    }
}
