//! A stand-in for a KurrentDB server, for tests only.
//!
//! It follows the protocol and the documented rules for appends and reads of one stream. It is not KurrentDB: it has
//! no disk, replication, subscriptions or scavenging.

mod seaweed;
mod service;
mod streams;
mod wire;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
pub use seaweed::S3;
use service::{Data, Service};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, watch};

/// Names a real server that the tests use instead, as a connection string.
pub const REAL_SERVER_VARIABLE: &str = "HOOKLEDGER_TEST_KURRENTDB";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Serving,
    /// Ends every connection, new ones at once. The port and the events are kept for the next start.
    Stopped,
    /// Takes calls and does not answer them.
    Frozen,
}

/// What becomes of one append.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// It is committed, and the connection is cut before the reply.
    LoseReply,
    /// The connection is cut before the commit.
    LoseRequest,
    /// The reply is the server's own timeout, and the append waits for [`StandIn::commit_delayed`].
    Delay,
}

pub struct StandIn {
    service: Arc<Service>,
    runtime: Option<Runtime>,
}

impl StandIn {
    /// On a free loopback port.
    pub fn start() -> Self {
        Self::serve(|address| Arc::new(Mutex::new(Data::new(address))))
    }

    /// Another member with the same events, which sends clients to the leader.
    pub fn follower(&self) -> Self {
        Self::serve(|_| self.service.data.clone())
    }

    fn serve(data: impl FnOnce(SocketAddr) -> Arc<Mutex<Data>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let service = Arc::new(Service { address, data: data(address), mode: watch::Sender::new(Mode::Serving) });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let accepting = service.clone();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            loop {
                if let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(greet(accepting.clone(), socket));
                }
            }
        });
        Self { service, runtime: Some(runtime) }
    }

    pub fn address(&self) -> SocketAddr {
        self.service.address
    }

    pub fn url(&self) -> String {
        format!("kurrentdb://{}?tls=false", self.address())
    }

    pub fn set_mode(&self, mode: Mode) {
        self.service.mode.send_replace(mode);
    }

    pub fn become_leader(&self) {
        self.service.data.lock().leader = self.address();
    }

    pub fn limit_appends(&self, bytes: usize) {
        self.service.data.lock().most_append_bytes = bytes;
    }

    pub fn require_login(&self, user: &str, password: &str) {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.service.data.lock().authorization = Some(format!("Basic {encoded}"));
    }

    pub fn require_tls(&self, certificate: &Path, key: &Path) {
        let (certificate, key) = (CertificateDer::from_pem_file(certificate), PrivateKeyDer::from_pem_file(key));
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![certificate.unwrap()], key.unwrap()).unwrap();
        config.alpn_protocols = vec![b"h2".into()];
        self.service.data.lock().tls = Some(Arc::new(config).into());
    }

    /// One for each of the stream's next appends.
    pub fn inject(&self, stream: &str, faults: &[Fault]) {
        self.service.data.lock().faults.entry(stream.into()).or_default().extend(faults);
    }

    /// Each lands if its expected revision still holds.
    pub fn commit_delayed(&self) {
        let mut data = self.service.data.lock();
        for append in std::mem::take(&mut data.delayed) {
            data.streams.append(append);
        }
    }

    /// As a restore from an older backup would.
    pub fn shorten(&self, stream: &str, length: usize) {
        self.service.data.lock().streams.shorten(stream, length);
    }

    pub fn length(&self, stream: &str) -> usize {
        self.service.data.lock().streams.events(stream).len()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// The URL of a ledger that the server does not have yet.
pub fn with_new_stream(url: &str) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}stream=hookledger_test_{}", uuid::Uuid::new_v4().simple())
}

async fn greet(service: Arc<Service>, socket: TcpStream) {
    drop(socket.set_nodelay(true));
    let Some(tls) = service.data.lock().tls.clone() else { return converse(service, socket).await };
    if let Ok(socket) = tls.accept(socket).await {
        converse(service, socket).await;
    }
}

async fn converse(service: Arc<Service>, socket: impl AsyncRead + AsyncWrite + Unpin) {
    let (mut mode, cut) = (service.mode.subscribe(), Arc::new(Notify::new()));
    let answer = service_fn(|request| {
        let answering = service.clone().answer(request, cut.clone());
        async { Ok::<_, Infallible>(answering.await) }
    });
    let stopped = async { drop(mode.wait_for(|mode| *mode == Mode::Stopped).await) };
    tokio::select! {
        biased;
        () = stopped => {}
        () = cut.notified() => {}
        _ = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), answer) => {}
    }
}
