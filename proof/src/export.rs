//! Checks an export. It knows no more of an event than its position and type, so it takes those of later versions too.

use std::borrow::Cow;
use std::io::BufRead;

use hookledger_schemas::Position;
use serde::Deserialize;
use tlog_tiles::record_hash;

use crate::text::Lines;
use crate::{Checkpoint, Coverage, Fault, History};

/// Far above what the gateway writes.
pub const LONGEST_EVENT_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct Outline<'a> {
    position: Position,
    #[serde(borrow)]
    r#type: Cow<'a, str>,
}

pub fn check_export(export: impl BufRead, checkpoints: &[Checkpoint]) -> Result<Coverage, Fault> {
    let (mut history, mut lines) = (History::default(), Lines::new(export, "export", LONGEST_EVENT_BYTES));
    checkpoints.iter().try_for_each(|checkpoint| history.expect(*checkpoint))?;
    while let Some((number, line)) = lines.next()? {
        let event: Outline = serde_json::from_slice(line).map_err(|error| match error.is_eof() {
            true => Fault::at(number, "the line is blank or cut short"),
            false => Fault::at(number, format_args!("the line is not an event: {error}")),
        })?;
        history.push(event.position, &event.r#type, record_hash(line))?;
    }
    history.finish()
}
