//! Keeps values values: each hole is escaped by whether the template's own text has put it inside a JSON string.

use std::cell::Cell;
use std::io;

use minijinja::{Error, Output, State, Value};
use serde::de::IgnoredAny;

use super::values;
use crate::EvalError;
use crate::limits::MAX_OUTPUT_BYTES;

/// What the engine is writing.
#[derive(Clone, Copy)]
enum Piece {
    TemplateText,
    String,
    Json,
    /// Nothing is written for it: it is `null` on its own and empty in a string.
    Absent,
}

thread_local! {
    /// The engine gives its formatter no way to reach the writer. What a `set` or `filter` block captures never gets
    /// there, so it stays plain text and is escaped once, when the result fills a hole.
    static PIECE: Cell<Piece> = const { Cell::new(Piece::TemplateText) };
}

pub(super) fn format_hole(output: &mut Output, _: &mut State, value: &Value) -> Result<(), Error> {
    let json;
    let (piece, text) = match values::as_string(value) {
        Some(text) => (Piece::String, text),
        None if value.is_none() || value.is_undefined() => (Piece::Absent, ""),
        None => {
            json = values::json_of(value)?;
            (Piece::Json, json.as_str())
        }
    };
    PIECE.set(piece);
    let written = output.write_str(text);
    PIECE.set(Piece::TemplateText);
    Ok(written?)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Outside,
    InString,
    AfterBackslash,
}

#[derive(Default)]
pub(super) struct JsonWriter {
    bytes: Vec<u8>,
    position: Position,
    failure: Option<EvalError>,
}

impl JsonWriter {
    pub fn finish(self, rendered: Result<(), EvalError>) -> Result<Vec<u8>, EvalError> {
        self.failure.map_or(rendered, Err)?;
        serde_json::from_slice::<IgnoredAny>(&self.bytes).map_err(|_| EvalError::TemplateNotJson)?;
        Ok(self.bytes)
    }

    fn push(&mut self, piece: Piece, bytes: &[u8]) -> Result<(), EvalError> {
        match (piece, self.position) {
            (Piece::TemplateText, _) => {
                self.position = bytes.iter().fold(self.position, |position, byte| match (position, byte) {
                    (Position::Outside, b'"') | (Position::AfterBackslash, _) => Position::InString,
                    (Position::InString, b'"') => Position::Outside,
                    (Position::InString, b'\\') => Position::AfterBackslash,
                    _ => position,
                });
                self.append(bytes)
            }
            // The backslash would undo the value's first escape.
            (_, Position::AfterBackslash) => Err(EvalError::TemplateNotJson),
            (Piece::Absent, Position::Outside) => self.append(b"null"),
            (Piece::Json, Position::Outside) => self.append(bytes),
            _ if bytes.len() > MAX_OUTPUT_BYTES => Err(EvalError::TemplateTooLarge),
            (_, position) => {
                let quoted = values::quote(&String::from_utf8_lossy(bytes));
                let quotes = usize::from(position == Position::InString);
                self.append(&quoted.as_bytes()[quotes..quoted.len() - quotes])
            }
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), EvalError> {
        if self.bytes.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(EvalError::TemplateTooLarge);
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

impl io::Write for JsonWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// The default would skip an empty string, which needs its quotes.
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.push(PIECE.get(), bytes).map_err(|failure| io::Error::other(*self.failure.insert(failure)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
