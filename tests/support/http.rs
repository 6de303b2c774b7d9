//! HTTP/1.1 over a bare socket, so that tests decide every byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::PATIENCE;

pub struct Connection(pub BufReader<TcpStream>);

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
}

/// A message's first line and its headers.
pub fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Vec<(String, String)>)> {
    let mut lines = reader.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = Vec::new();
    while let Some((name, value)) = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':') {
        headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
    }
    Ok((first, headers))
}

pub fn read_body(reader: &mut impl Read, headers: &[(String, String)]) -> io::Result<Vec<u8>> {
    let mut body = vec![0; header(headers, "content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).map(|()| body)
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}: {}", self.status, self.text()))
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// The id of the delivery that it acknowledges.
    #[track_caller]
    pub fn id(&self) -> String {
        self.header("hookledger-id").unwrap_or_else(|| panic!("{}: {}", self.status, self.text())).to_owned()
    }
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn write_head(
        &mut self,
        method: &str,
        path: &str,
        headers: &[(&str, String)],
        length: usize,
    ) -> io::Result<()> {
        let lines: String = headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]).collect();
        self.write(
            format!("{method} {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n{lines}\r\n").as_bytes(),
        )
    }

    /// The body of a chunked reply is left to be read.
    pub fn read_reply(&mut self) -> io::Result<Reply> {
        let (first, headers) = read_head(&mut self.0)?;
        let status =
            first.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Reply { status, body: read_body(&mut self.0, &headers)?, headers })
    }

    pub fn request(&mut self, method: &str, path: &str, headers: &[(&str, String)], body: &[u8]) -> io::Result<Reply> {
        self.write_head(method, path, headers, body.len())?;
        self.write(body)?;
        self.read_reply()
    }
}
