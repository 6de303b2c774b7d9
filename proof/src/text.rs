//! Files as people save them. Nothing that is hashed or signed has a byte order mark or a carriage return, so both
//! can be taken off safely.

use std::io::{BufRead, Read};

use crate::Fault;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The start of a file without its byte order mark, or why the file is not UTF-8 text.
pub(crate) fn opening(bytes: &[u8]) -> Result<&[u8], &'static str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=255, 0, ..] | [1..=255, 0, 1..=255, 0, ..] => {
            Err("it was saved as UTF-16, as `>` in Windows PowerShell does; save the bytes as they come")
        }
        [0x1f, 0x8b, ..] => Err("it is compressed with gzip; unpack it first"),
        _ => Ok(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)),
    }
}

pub(crate) fn whole(bytes: &[u8]) -> Result<&str, &'static str> {
    std::str::from_utf8(opening(bytes)?).map_err(|_| "it is not UTF-8; save the bytes as they come")
}

/// Reads one line at a time, in bounded memory. Blank lines at the end are passed over.
pub(crate) struct Lines<R> {
    input: R,
    /// What the input is, for messages.
    name: &'static str,
    longest: usize,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R, name: &'static str, longest: usize) -> Self {
        Self { input, name, longest, line: Vec::new(), number: 0 }
    }

    /// The next line's number, and the line without its ending.
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, Fault> {
        let number = self.number + 1;
        while self.read()? {
            if self.line.trim_ascii().is_empty() {
                continue;
            }
            if self.number > number {
                return Ok(Some((number, b"")));
            }
            return Ok(Some((number, &self.line)));
        }
        Ok(None)
    }

    fn read(&mut self) -> Result<bool, Fault> {
        let name = self.name;
        let unreadable = |cause: &dyn std::fmt::Display| Fault::new(format_args!("the {name} cannot be read: {cause}"));
        self.line.clear();
        let most = self.longest + BYTE_ORDER_MARK.len() + b"\r\n".len();
        let read = self.input.by_ref().take(most as u64).read_until(b'\n', &mut self.line);
        if read.map_err(|error| unreadable(&error))? == 0 {
            return Ok(false);
        }
        self.number += 1;
        if self.number == 1 {
            let mark = self.line.len() - opening(&self.line).map_err(|cause| unreadable(&cause))?.len();
            self.line.drain(..mark);
        }
        for ending in *b"\n\r" {
            self.line.pop_if(|last| *last == ending);
        }
        if self.line.len() > self.longest {
            return Err(unreadable(&format_args!("line {} is longer than {} bytes", self.number, self.longest)));
        }
        Ok(true)
    }
}
