//! Brokers on loopback, each with a publisher's view of one queue.

#[cfg(feature = "sqs")]
pub mod moto;
#[cfg(feature = "nats")]
pub mod nats;
#[cfg(feature = "amqp")]
pub mod rabbit;
pub mod redis;

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::wait_for;

pub const PASSWORD: &str = "the-brokers-password-93d1";

pub trait Broker: Sized + Sync {
    /// The `verify_detail` of its deliveries.
    const IDENTITY: &str;
    const HAS_IDS: bool = true;
    const KEEPS_ORDER: bool = true;
    const TAKES_BYTES: bool = true;
    /// Whether `redeliver_after` applies.
    const HAS_TIMEOUT: bool = true;
    /// Enough messages for a kill to fall among them.
    const BURST: usize = 200;

    /// An empty queue, perhaps on a server that other tests use too.
    fn start() -> Self {
        Self::alone()
    }
    /// On a server that may be stopped.
    fn alone() -> Self;
    fn stop(&mut self);
    fn resume(&mut self);

    fn url(&self) -> String;
    /// The source's settings, as TOML.
    fn settings(&self) -> String;
    fn tls(&self) -> String;

    fn publish(&self, bodies: &[Vec<u8>]);
    /// What the broker still answers for, read or not. AMQP can say only while no gateway is reading.
    fn unacknowledged(&self) -> usize;
    /// Whether a rival reader is given anything.
    #[cfg(any(feature = "nats", feature = "sqs"))]
    fn offers_a_message(&self) -> bool {
        unreachable!("this broker takes nothing back")
    }
    fn dead_letters(&self) -> Vec<Vec<u8>>;
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server under a shell that ends it when its input closes, so that even one in a `static` ends with the tests.
pub struct Server(Child);

impl Server {
    const KEEPER: &str = r#"command -v "$1" || exit; "$@" & read -r signal; kill -s "${signal:-KILL}" $!; wait
        [ -n "$signal" ] || rm -rf "$0""#;

    /// Returns once the port is open. The folder is removed with the server, unless that is stopped by [`Self::stop`].
    #[track_caller]
    pub fn start(folder: &Path, port: u16, command: &[&str], env: &[(&str, String)]) -> Self {
        let log = fs::File::options().append(true).create(true).open(folder.join("output")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", Self::KEEPER]).arg(folder).args(command).current_dir(folder).envs(env.iter().cloned());
        let mut server =
            Self(shell.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        wait_for(command[0], || {
            assert!(server.0.try_wait().unwrap().is_none(), "{} is not installed", command[0]);
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    pub fn stop(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap(), "TERM").unwrap();
        self.0.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        _ = self.0.wait();
    }
}

/// A folder with `ca.pem`, `server.pem` for 127.0.0.1 and `client.pem`; the last two hold their keys too.
pub fn certified_folder() -> TempDir {
    let (folder, mut authority) = (TempDir::new().unwrap(), CertificateParams::default());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "the brokers' authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.path().join("ca.pem"), authority.pem()).unwrap();
    for (file, name) in [("server.pem", "127.0.0.1"), ("client.pem", "gateway.test")] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &authority).unwrap();
        fs::write(folder.path().join(file), certificate.pem() + &key.serialize_pem()).unwrap();
    }
    folder
}

fn tls_settings(folder: &TempDir) -> String {
    format!("ca = {{ file = '{0}/ca.pem' }}\nclient_cert = {{ file = '{0}/client.pem' }}", folder.path().display())
}

/// For the clients that have no blocking form.
#[cfg(any(feature = "nats", feature = "amqp"))]
fn block_on<T>(work: impl Future<Output = T>) -> T {
    use std::sync::LazyLock;

    use tokio::runtime::{Builder, Runtime};
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        #[expect(deprecated, reason = "ring is the only cryptography that the program uses")]
        drop(rustls::crypto::ring::default_provider().install_default());
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(work)
}
