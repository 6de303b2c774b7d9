//! A real HTTP server on loopback, for the gateway to send to.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use super::http::{header, read_body, read_head};
use super::wait_for_some;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }
}

pub enum Reaction {
    Status(u16),
    /// These very bytes, after which the connection is closed.
    Raw(String),
}

type React = dyn Fn(&Seen) -> Reaction + Send + Sync;

pub struct Handler {
    pub address: SocketAddr,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Handler {
    pub fn accepting() -> Self {
        Self::start(|_| Reaction::Status(200))
    }

    pub fn accepting_at(address: &str) -> Self {
        Self::at(address, |stream| stream, |_| Reaction::Status(200))
    }

    /// `react` runs on the connection's own thread, after the request has been noted, and may block.
    pub fn start(react: impl Fn(&Seen) -> Reaction + Send + Sync + 'static) -> Self {
        Self::over(|stream| stream, react)
    }

    /// `wrap` can put TLS on each connection.
    pub fn over<S: Read + Write + Send + 'static>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        react: impl Fn(&Seen) -> Reaction + Send + Sync + 'static,
    ) -> Self {
        Self::at("127.0.0.1:0", wrap, react)
    }

    fn at<S: Read + Write + Send + 'static>(
        address: &str,
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        react: impl Fn(&Seen) -> Reaction + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let handler = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let (seen, react) = (handler.seen.clone(), Arc::new(react));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (stream, seen, react) = (wrap(stream), seen.clone(), react.clone());
                std::thread::spawn(move || converse(stream, &seen, &*react));
            }
        });
        handler
    }

    pub fn url(&self) -> String {
        format!("http://{}/hooks", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// All requests so far, once there are at least `count`.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Seen> {
        wait_for_some("requests to the handler", || Some(self.seen()).filter(|seen| seen.len() >= count))
    }
}

fn converse(stream: impl Read + Write, all: &Mutex<Vec<Seen>>, react: &React) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (first, headers) = read_head(&mut stream)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let seen = Seen { method, path, body: read_body(&mut stream, &headers)?, headers };
        all.lock().unwrap().push(seen.clone());
        match react(&seen) {
            Reaction::Status(status) => {
                stream.get_mut().write_all(format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").as_bytes())?;
            }
            Reaction::Raw(text) => return stream.get_mut().write_all(text.as_bytes()),
        }
    }
}
