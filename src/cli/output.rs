//! What reaches the terminal: results on standard output, remarks on standard error, and senders' text made harmless.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
}

/// The reader of standard output has seen enough, as `head` has.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

pub fn line(text: impl Display) -> anyhow::Result<()> {
    write(format!("{text}\n").as_bytes())
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    line(serde_json::to_string(value)?)
}

pub fn remark(text: impl Display) {
    // There is nowhere to report that standard error is closed.
    drop(writeln!(io::stderr(), "{}", printable_lines(&text.to_string())));
}

/// Spells out whatever would move the cursor, break the line or turn the text round.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let rearranges = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if rearranges || character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A JSON value for people: a string without its quotes, and a dash for none.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    }
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Drawn only on a terminal, and cleared when dropped.
pub fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::new(length).with_style(style.expect("the template is valid"))
}

/// Aligned columns. It may be printed a part at a time, so that a long list is never held whole.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    pub fn with_headings(headings: &[&str]) -> Self {
        let mut table = Self::default();
        table.add(headings);
        table
    }

    /// Prints these fields of each item, under their names.
    pub fn print_fields<'a>(fields: &[&str], items: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<()> {
        let mut table = Self::default();
        table.add(fields.iter().map(|field| field.to_uppercase().replace('_', " ")));
        items.into_iter().for_each(|item| table.add(fields.iter().map(|field| plain(&item[field]))));
        table.print()
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<_> = cells.into_iter().map(|cell| printable(cell.as_ref())).collect();
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.chars().count().max(*width);
        }
        self.rows.push(row);
    }

    pub fn print(&mut self) -> anyhow::Result<()> {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let start = text.len();
            for (cell, width) in row.iter().zip(&self.widths) {
                text.extend(cell.chars().chain(std::iter::repeat_n(' ', width - cell.chars().count() + 2)));
            }
            text.truncate(start + text[start..].trim_end().len());
            text.push('\n');
        }
        write(text.as_bytes())
    }
}
