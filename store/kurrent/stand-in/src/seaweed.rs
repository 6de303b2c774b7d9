//! A real S3 service, SeaweedFS, on loopback. The tests of one process share it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const BUCKET: &str = "sealed";
const KEY_ID: &str = "tests";
const START_TIME: Duration = Duration::from_secs(120);
const REPLY_TIME: Duration = Duration::from_secs(2);
/// Nothing drops a static, so the server ends when this process's end closes the shell's input.
const UNTIL_INPUT_ENDS: &str = r#"weed "$@" & read -r _; kill -9 $!; wait; rm -rf "$FOLDER" $SOCKETS"#;
const SETTINGS: &str = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=4096 -volume.max=16 -volume.minFreeSpace=100MiB -s3 -s3.port.iceberg=0 \
    -filer.localSocket=filer.sock -s3.localSocket=s3.sock";

pub struct S3 {
    port: u16,
    secret: String,
    _shell: Child,
}

impl S3 {
    pub fn shared() -> &'static Self {
        static SERVER: LazyLock<S3> = LazyLock::new(S3::start);
        &SERVER
    }

    /// An `s3://` URL that has no objects.
    pub fn new_place(&self) -> String {
        format!("s3://{BUCKET}/ledgers/{}", uuid::Uuid::new_v4())
    }

    /// With these a client asks no one else for credentials.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", self.secret.clone()),
        ]
    }

    fn start() -> Self {
        Command::new("weed").arg("version").output().expect("SeaweedFS's `weed` must be on PATH");
        let (folder, secret) = (tempfile::tempdir().unwrap().keep(), uuid::Uuid::new_v4().to_string());
        let free = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|listener| listener.local_addr().unwrap().port());
        let (mut shell, mut sockets) = (Command::new("sh"), String::new());
        shell.args(["-c", UNTIL_INPUT_ENDS, "sh"]).args(SETTINGS.split_whitespace());
        for (role, ports) in ["s3", "filer", "master", "volume"].into_iter().zip(ports.chunks(2)) {
            shell.args([format!("-{role}.port={}", ports[0]), format!("-{role}.port.grpc={}", ports[1])]);
            sockets += &format!(" /tmp/seaweedfs-{role}-grpc-{}.sock", ports[1]);
        }
        let log = File::create(folder.join("log")).unwrap();
        shell.current_dir(&folder).env("FOLDER", &folder).env("SOCKETS", sockets);
        shell.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", &secret);
        let shell = shell.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let server = Self { port: ports[0], secret, _shell: shell };

        let deadline = Instant::now() + START_TIME;
        let has_bucket = || matches!(status(ports[2], &format!("POST /buckets/{BUCKET}/")), Some(201 | 409));
        while status(server.port, "GET /").is_none() || !has_bucket() {
            assert!(Instant::now() < deadline, "{}", fs::read_to_string(folder.join("log")).unwrap());
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }
}

fn status(port: u16, request: &str) -> Option<u16> {
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    socket.set_read_timeout(Some(REPLY_TIME)).ok()?;
    write!(socket, "{request} HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Length: 0\r\n\r\n").ok()?;
    socket.read_to_string(&mut reply).ok()?;
    reply.split(' ').nth(1)?.parse().ok()
}
