//! A TCP proxy on loopback that breaks a store's connections at the worst moments. It knows no protocol.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Time for a server to act on a request, or for a client to act on a broken connection.
const SETTLING: Duration = Duration::from_millis(300);
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The server never gets the request.
    BeforeRequest,
    /// The server acts on the request and answers, but the client never hears.
    BeforeReply,
    /// The client's connection breaks at once, and the request reaches the server a while later.
    RequestComesLate,
}

#[derive(Default)]
struct Plan {
    next_cut: Mutex<Option<(Cut, &'static str)>>,
    cuts: AtomicUsize,
    /// Connections made before it last rose carry nothing more, but stay open.
    era: AtomicUsize,
    is_silent: AtomicBool,
}

pub struct Proxy {
    pub address: SocketAddr,
    plan: Arc<Plan>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), plan: Arc::default() };
        let plan = proxy.plan.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(server) {
                    let (plan, era) = (plan.clone(), plan.era.load(SeqCst));
                    thread::spawn(move || Link { client, server, plan, era, is_deaf: AtomicBool::new(false) }.run());
                }
            }
        });
        proxy
    }

    /// Cuts the next connection on which a client sends this text.
    pub fn cut_at(&self, text: &'static str, cut: Cut) {
        *self.plan.next_cut.lock().unwrap() = Some((cut, text));
    }

    /// How many cuts have been carried out to their end.
    pub fn cuts(&self) -> usize {
        self.plan.cuts.load(SeqCst)
    }

    /// As when the server's machine vanishes: no bytes and no errors. Connections of that time never work again.
    pub fn set_silent(&self, is_silent: bool) {
        self.plan.is_silent.store(is_silent, SeqCst);
        self.plan.era.fetch_add(1, SeqCst);
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    plan: Arc<Plan>,
    era: usize,
    /// Replies are no longer passed on.
    is_deaf: AtomicBool,
}

impl Link {
    fn run(&self) {
        let sockets = [&self.client, &self.server];
        sockets.iter().for_each(|socket| _ = socket.set_nodelay(true));
        thread::scope(|scope| {
            for direction in [Self::pass_requests, Self::pass_replies] {
                scope.spawn(move || {
                    _ = direction(self);
                    sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
                });
            }
        });
        if self.is_deaf.load(SeqCst) {
            self.plan.cuts.fetch_add(1, SeqCst);
        }
    }

    /// The next bytes that are to be passed on.
    fn receive<'a>(&self, mut from: &TcpStream, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        loop {
            match from.read(buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ if self.plan.is_silent.load(SeqCst) || self.plan.era.load(SeqCst) != self.era => {}
                length => return Ok(&buffer[..length]),
            }
        }
    }

    fn pass_requests(&self) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let bytes = self.receive(&self.client, &mut buffer)?;
            let is_due = |(_, text): &mut (Cut, &str)| bytes.windows(text.len()).any(|found| found == text.as_bytes());
            let cut = self.plan.next_cut.lock().unwrap().take_if(is_due).map(|(cut, _)| cut);
            self.is_deaf.fetch_or(cut.is_some(), SeqCst);
            match cut {
                Some(Cut::BeforeRequest) => return Ok(()),
                Some(Cut::RequestComesLate) => {
                    self.client.shutdown(Shutdown::Both)?;
                    thread::sleep(SETTLING);
                    (&self.server).write_all(bytes)?;
                    thread::sleep(SETTLING);
                    return Ok(());
                }
                Some(Cut::BeforeReply) | None => (&self.server).write_all(bytes)?,
            }
        }
    }

    fn pass_replies(&self) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let bytes = self.receive(&self.server, &mut buffer)?;
            if self.is_deaf.load(SeqCst) {
                // The first bytes may be only the protocol's own chatter.
                self.server.set_read_timeout(Some(SETTLING))?;
            } else {
                (&self.client).write_all(bytes)?;
            }
        }
    }
}
