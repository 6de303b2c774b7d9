//! One `hookledger serve` on loopback, in a folder of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::database::{Log, log_in_chosen_store};
use super::{Connection, Reply, fresh_id, github_headers, wait_for, wait_for_some};

/// The value of `GITHUB_WEBHOOK_SECRET` and of `SECRET`.
pub const SECRET: &str = "the-senders-secret-7c41e0";
pub const ADMIN_TOKEN: &str = "the-admin-token-5b20d97aa3f14c68";

pub struct Gateway {
    pub ingress: SocketAddr,
    pub admin: SocketAddr,
    /// The whole environment of the next start, and of commands.
    pub env: BTreeMap<String, String>,
    process: Option<Child>,
    /// How much earlier starts have printed.
    printed_before: usize,
    home: TempDir,
}

impl Gateway {
    /// Not started. The shared source `github` is there besides what `config` declares.
    pub fn new(config: &str) -> Self {
        Self::on(&log_in_chosen_store(), config)
    }

    /// Not started, and on the embedded store whichever the other tests use.
    pub fn embedded(config: &str) -> Self {
        Self::on(&Log::new(), config)
    }

    pub fn on(log: &Log, config: &str) -> Self {
        let env = [
            ("HOOKLEDGER_INGRESS", "127.0.0.1:0"),
            ("HOOKLEDGER_ADMIN", "127.0.0.1:0"),
            ("HOOKLEDGER_ADMIN_TOKEN", ADMIN_TOKEN),
            ("HOOKLEDGER_DRAIN_DELAY", "0s"),
            ("GITHUB_WEBHOOK_SECRET", SECRET),
            ("SECRET", SECRET),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).chain(log.clone()).collect();
        let unknown = ([127, 0, 0, 1], 0).into();
        let gateway = Self {
            ingress: unknown,
            admin: unknown,
            env,
            process: None,
            printed_before: 0,
            home: TempDir::new().unwrap(),
        };
        gateway.write_config(config);
        gateway
    }

    #[track_caller]
    pub fn running(config: &str) -> Self {
        Self::new(config).started()
    }

    #[track_caller]
    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    pub fn write_config(&self, config: &str) {
        fs::write(self.path("hookledger.toml"), config).unwrap();
    }

    /// The binary, to be run in the gateway's folder and pointed at it.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// The same, run by a program that ends by becoming it, such as `prlimit`.
    pub fn command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_hookledger")], arguments].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.home.path()).env_clear().stdin(Stdio::null());
        command
            .env("HOOKLEDGER_URL", format!("http://{}", self.admin))
            .envs(super::database::s3_variables())
            .envs(&self.env);
        command
    }

    /// Everything that every start has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("server.log")).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.try_start().unwrap_or_else(|printed| panic!("the gateway did not start: {printed}"));
    }

    /// The error is what a start that failed printed. Each start has new ports.
    #[track_caller]
    pub fn try_start(&mut self) -> Result<(), String> {
        self.launch();
        self.until_ready()
    }

    /// Starts the process, and does not wait for it.
    pub fn launch(&mut self) {
        self.launch_under(&[], |_| {});
    }

    /// `adjust` has the last word on the command.
    pub fn launch_under(&mut self, wrapper: &[&str], adjust: impl FnOnce(&mut Command)) {
        self.kill();
        self.printed_before = self.log().len();
        let log = File::options().append(true).create(true).open(self.path("server.log")).unwrap();
        let mut command = self.command_under(wrapper, &["serve"]);
        adjust(command.stdout(log.try_clone().unwrap()).stderr(log));
        self.process = Some(command.spawn().unwrap());
    }

    #[track_caller]
    pub fn until_ready(&mut self) -> Result<(), String> {
        let ready = wait_for_some("the gateway to start", || {
            let ended = self.process.as_mut()?.try_wait().unwrap();
            let printed = self.log().split_off(self.printed_before);
            if let Some(status) = ended {
                assert!(!status.success(), "{printed}");
                return Some(Err(printed));
            }
            let mut entries = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            entries.find(|entry| entry["message"] == "ready").map(Ok)
        })?;
        [self.ingress, self.admin] = ["ingress", "admin"].map(|name| ready[name].as_str().unwrap().parse().unwrap());
        wait_for("/readyz", || self.api("GET", "/readyz", Value::Null).status == 200);
        Ok(())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for_some("the gateway to exit", || self.process.as_mut()?.try_wait().unwrap())
    }

    /// SIGTERM, and a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait_for_exit().success(), "{}", self.log());
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Rewrites the file, sends SIGHUP and says whether the file was taken.
    #[track_caller]
    pub fn reload(&self, config: &str) -> bool {
        let earlier = self.log().len();
        self.write_config(config);
        self.signal(Signal::HUP);
        wait_for_some("the file to be read again", || {
            let printed = self.log().split_off(earlier);
            let is_taken = printed.contains("has been read again");
            (is_taken || printed.contains("stays in force")).then_some(is_taken)
        })
    }

    #[track_caller]
    pub fn post(&self, path: &str, headers: &[(&str, String)], body: &[u8]) -> Reply {
        Connection::open(self.ingress).unwrap().request("POST", path, headers, body).unwrap()
    }

    /// Posts a signed GitHub delivery under a new id, and returns the id that it is given.
    #[track_caller]
    pub fn deliver(&self, source: &str, event: &str, body: &str) -> String {
        let headers = github_headers(SECRET, event, &fresh_id(), body.as_bytes());
        self.post(&format!("/webhook/{source}"), &headers, body.as_bytes()).expect(202).id()
    }

    /// A null body is none.
    #[track_caller]
    pub fn api_as(&self, token: &str, method: &str, path: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let headers = [("Authorization", format!("Bearer {token}"))];
        Connection::open(self.admin).unwrap().request(method, path, &headers, body.as_bytes()).unwrap()
    }

    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: Value) -> Reply {
        self.api_as(ADMIN_TOKEN, method, path, body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.api("GET", path, Value::Null).expect(200).json()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Value {
        let reply = self.api("PUT", path, body);
        assert!(matches!(reply.status, 200 | 201), "{}", reply.text());
        reply.json()
    }

    /// Every page of a list.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page =
                self.get(&format!("{path}{}limit=1000&cursor={cursor}", if path.contains('?') { '&' } else { '?' }));
            items.append(page["items"].as_array_mut().unwrap());
            let Some(next) = page["next_cursor"].as_str() else { return items };
            cursor = next.into();
        }
    }

    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.items(&format!("/v1/events?type={kind}"))
    }

    #[track_caller]
    pub fn payload(&self, id: &str) -> Vec<u8> {
        self.api("GET", &format!("/v1/deliveries/{id}/payload"), Value::Null).expect(200).body
    }

    /// The delivery, once it is no longer pending.
    #[track_caller]
    pub fn settled(&self, id: &str) -> Value {
        let find =
            || Some(self.get(&format!("/v1/deliveries/{id}"))).filter(|delivery| delivery["status"] != "pending");
        wait_for_some("the delivery to settle", find)
    }

    /// The statistics, once nothing is pending.
    #[track_caller]
    pub fn settle(&self) -> Value {
        wait_for_some("nothing to be pending", || {
            Some(self.get("/v1/stats")).filter(|stats| stats["deliveries"]["pending"] == 0)
        })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the gateway printed:\n{}", self.log());
        }
    }
}
