//! A temporary folder, and commands that see it and nothing of the user's own environment.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use hookledger_actors::configuration::random_secret;
use secrecy::SecretString;
use tempfile::TempDir;
use tokio::process::Command;

use super::Addresses;
use crate::config::DEFAULT_FILE;
use crate::folders::{DEFAULT_DATA, DEFAULT_KEYS};

pub struct Sandbox {
    folder: TempDir,
    program: PathBuf,
}

impl Sandbox {
    /// `handlers` is where the targets are.
    pub fn new(handlers: SocketAddr) -> anyhow::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("hookledger-demo-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot make a temporary folder; TMPDIR chooses its place")?;
        let sandbox = Self { folder, program: std::env::current_exe()? };
        sandbox.write(DEFAULT_FILE, &include_str!("hookledger.toml").replace("HANDLERS", &handlers.to_string()))?;
        sandbox.write("secret", random_secret().expose())?;
        Ok(sandbox)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(self.path()).env_clear().kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn token(&self) -> anyhow::Result<SecretString> {
        let token = fs::read_to_string(self.path().join(DEFAULT_KEYS).join("admin.token"));
        Ok(token.context("cannot read the demo's token")?.trim().into())
    }

    /// Writes a script that runs any command against the demo, and returns the value for a shell's alias. Exported
    /// variables would mix with those of a real gateway, and outlast the demo.
    pub fn alias(&self, Addresses { ingress, admin }: Addresses) -> anyhow::Result<String> {
        let words = [
            format!("HOOKLEDGER_URL={admin}"),
            format!("HOOKLEDGER_INGRESS={ingress}"),
            format!("HOOKLEDGER_CONFIG={}", self.path().join(DEFAULT_FILE).display()),
            format!("HOOKLEDGER_DATA={}", self.path().join(DEFAULT_DATA).display()),
            format!("HOOKLEDGER_KEYS={}", self.path().join(DEFAULT_KEYS).display()),
            self.program.display().to_string(),
        ];
        let command = shlex::try_join(words.iter().map(String::as_str))?;
        let script = self.write("run", &format!("exec env -i TERM=\"$TERM\" {command} \"$@\"\n"))?;
        // Through `sh`, since temporary folders are often mounted without the right to execute.
        Ok(shlex::try_quote(&shlex::try_join(["sh", &script.to_string_lossy()])?)?.into())
    }

    pub fn remove(self) -> anyhow::Result<()> {
        self.folder.close().context("cannot remove the demo's folder")
    }

    fn write(&self, name: &str, text: &str) -> anyhow::Result<PathBuf> {
        let file = self.path().join(name);
        fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}
