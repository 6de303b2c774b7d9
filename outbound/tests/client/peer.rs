//! A loopback server that answers with given bytes, and keeps what it was sent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
/// Ends an answer after which the server hangs up.
pub const HANG_UP: &str = "<hang up>";

pub struct Peer {
    pub port: u16,
    answers: Vec<String>,
    requests: Mutex<Vec<String>>,
    connections: AtomicUsize,
}

impl Peer {
    /// Gives the answers in turn, and the last one from then on.
    pub async fn start(answers: &[&str], tls: Option<TlsAcceptor>) -> Arc<Peer> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let peer = Arc::new(Peer {
            port: listener.local_addr().unwrap().port(),
            answers: answers.iter().map(|answer| answer.to_string()).collect(),
            requests: Mutex::default(),
            connections: AtomicUsize::new(0),
        });
        tokio::spawn(Arc::clone(&peer).accept(listener, tls));
        peer
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook", self.port)
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    async fn accept(self: Arc<Peer>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        while let Ok((stream, _)) = listener.accept().await {
            self.connections.fetch_add(1, Ordering::SeqCst);
            let (peer, tls) = (Arc::clone(&self), tls.clone());
            tokio::spawn(async move {
                let Some(tls) = tls else { return peer.answer(stream).await };
                match tls.accept(stream).into_fallible().await {
                    Ok(stream) => peer.answer(stream).await,
                    // Closing with bytes unread could reset the connection ahead of the alert.
                    Err((_, mut stream)) => stream.read_to_end(&mut Vec::new()).await.ok().map(drop),
                }
            });
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                stream.read_line(&mut head).await.ok().filter(|&length| length > 0)?;
            }
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).await.ok()?;
            let answer = {
                let mut requests = self.requests.lock().unwrap();
                requests.push(head + str::from_utf8(&body).unwrap());
                &self.answers[requests.len().min(self.answers.len()) - 1]
            };
            stream.write_all(answer.trim_end_matches(HANG_UP).as_bytes()).await.ok()?;
            if answer.ends_with(HANG_UP) {
                return None;
            }
        }
    }
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn acceptor(&self, name: &str, version: &'static SupportedProtocolVersion, mutual: bool) -> TlsAcceptor {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        #[expect(deprecated, reason = "the provider that the client uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let clients = if mutual {
            let mut roots = RootCertStore::empty();
            roots.add(self.0.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build().unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[version])
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        Arc::new(config.unwrap()).into()
    }
}
