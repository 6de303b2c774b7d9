//! A real PostgreSQL on loopback, in a temporary folder, for the length of a test. It expects Debian's layout.

use std::fs::{self, File};
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const VERSIONS: &str = "/usr/lib/postgresql";
/// Ends the server when its input does, which happens however the test ends.
const KEEPER: &str = r#"read -r _; "$0" stop --pgdata=data --mode=immediate; rm -rf "$PWD""#;

/// For tests that only need a database of their own.
pub static SHARED: LazyLock<Server> = LazyLock::new(Server::running);

pub struct Server {
    pub address: SocketAddr,
    folder: PathBuf,
    keeper: Child,
    databases: AtomicUsize,
}

impl Server {
    pub fn running() -> Self {
        let folder = tempfile::Builder::new().prefix("hookledger-postgres-").tempdir().unwrap().keep();
        // It refuses to run as root.
        if fs::metadata(&folder).unwrap().uid() == 0 {
            run(Command::new("chown").arg("postgres:").arg(&folder)).expect("PostgreSQL is not installed");
        }
        let mut keeper = as_owner(&folder, Path::new("sh"));
        keeper.args(["-c", KEEPER]).arg(program("pg_ctl")).process_group(0);
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { address: unused_address(), folder, keeper, databases: AtomicUsize::new(0) };

        let layout = ["--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale"];
        run(server.command("initdb").args(layout).arg("--no-sync")).unwrap();
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = '{}'\nmax_connections = 400",
            server.address.port(),
            server.folder.display()
        ));
        server.start();
        server
    }

    /// One of PostgreSQL's programs, to be run in the server's folder and pointed at it.
    pub fn command(&self, name: &str) -> Command {
        let mut command = as_owner(&self.folder, &program(name));
        command.env("PGHOST", &self.folder).env("PGPORT", self.address.port().to_string()).env("PGUSER", "postgres");
        command
    }

    /// Holds the Unix socket, and the server's own files under `data`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Adds lines to its settings, for the next start.
    pub fn configure(&self, lines: &str) {
        let mut file = File::options().append(true).open(self.folder.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{lines}").unwrap();
    }

    /// Writes a file that only the server's user may read, as it demands of a key.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let (file, owner) = (self.folder.join(name), fs::metadata(&self.folder).unwrap());
        fs::write(&file, text).unwrap();
        chown(&file, Some(owner.uid()), Some(owner.gid())).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        file
    }

    pub fn start(&self) {
        let started = run(self.command("pg_ctl").args(["start", "--pgdata=data", "--log=log", "--timeout=300"]));
        started.unwrap_or_else(|error| panic!("{error}{:?}", fs::read_to_string(self.folder.join("log"))));
    }

    /// Without a checkpoint or a word to its clients, so that the next start is a recovery.
    pub fn crash(&self) {
        run(self.command("pg_ctl").args(["stop", "--pgdata=data", "--mode=immediate", "--timeout=300"])).unwrap();
    }

    /// Makes an empty one, and returns its name.
    pub fn new_database(&self) -> String {
        let name = format!("ledger{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql("postgres", &format!("CREATE DATABASE {name}"));
        name
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@{}/{database}", self.address)
    }

    /// What `psql` prints, bare, or its error.
    pub fn try_sql(&self, role: &str, database: &str, sql: &str) -> Result<String, String> {
        let options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--username", role, "--command", sql];
        run(self.command("psql").args(options).arg(database))
    }

    #[track_caller]
    pub fn sql(&self, database: &str, sql: &str) -> String {
        self.try_sql("postgres", database, sql).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.keeper.wait().unwrap();
    }
}

/// What the command printed, or its errors.
pub fn run(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("{command:?}: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn as_owner(folder: &Path, program: &Path) -> Command {
    let (mut command, owner) = (Command::new(program), fs::metadata(folder).unwrap());
    command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin").uid(owner.uid()).gid(owner.gid());
    command
}

/// From the newest version installed.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir(VERSIONS).into_iter().flatten().flatten();
    let servers = versions.filter(|version| version.path().join("bin/postgres").exists());
    let newest = servers.filter_map(|version| version.file_name().to_str()?.parse::<u32>().ok()).max();
    format!("{VERSIONS}/{}/bin/{name}", newest.expect("PostgreSQL is not installed")).into()
}

/// Below the ports that the system hands out, so that none of those takes it while the server is down.
fn unused_address() -> SocketAddr {
    let bind = || TcpListener::bind(("127.0.0.1", fastrand::u16(10_000..30_000))).ok();
    std::iter::repeat_with(bind).flatten().next().unwrap().local_addr().unwrap()
}
