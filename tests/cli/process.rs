//! Runs a command of the real binary, to its end or beside the test.

use std::fs::{self, File};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Gateway, wait_for, wait_for_some};

pub struct Process {
    child: Child,
    printed: TempDir,
}

/// A command that has ended with the expected status.
#[track_caller]
pub fn run(gateway: &Gateway, arguments: &[&str], status: i32) -> Process {
    Process::start(&mut gateway.command(arguments)).ends_with(status)
}

/// Keeps the admin address, so that a running command finds the gateway again.
pub fn pin_admin_address(gateway: &mut Gateway) {
    gateway.env.insert("HOOKLEDGER_ADMIN".into(), gateway.admin.to_string());
}

/// A new token's id, and the token.
pub fn issue_token(gateway: &Gateway, role: &str, tenant: &str) -> [String; 2] {
    let request = serde_json::json!({"name": role, "role": role, "tenant": tenant});
    let issued = gateway.api("POST", "/v1/tokens", request).expect(201).json();
    ["id", "token"].map(|field| issued[field].as_str().unwrap().to_owned())
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let printed = TempDir::new().unwrap();
        let file = |name| File::create(printed.path().join(name)).unwrap();
        Self { child: command.stdout(file("out")).stderr(file("err")).spawn().unwrap(), printed }
    }

    #[track_caller]
    pub fn ends_with(mut self, status: i32) -> Self {
        let ended = wait_for_some("the command to end", || self.child.try_wait().unwrap());
        assert_eq!(ended.code(), Some(status));
        self
    }

    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// SIGTERM, and whatever end that brings.
    pub fn terminate(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::TERM);
            self.child.wait().unwrap();
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.printed.path().join("out")).unwrap()
    }

    pub fn out(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into()
    }

    pub fn err(&self) -> String {
        fs::read_to_string(self.printed.path().join("err")).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes()).unwrap()
    }

    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        self.shows(text, Self::out)
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.shows(text, Self::err)
    }

    #[track_caller]
    fn shows(&self, text: &str, read: fn(&Self) -> String) -> &Self {
        wait_for(text, || {
            let has_ended = rustix::process::test_kill_process(Pid::from_child(&self.child)).is_err();
            let is_there = read(self).contains(text);
            assert!(is_there || !has_ended, "it ended without {text:?}");
            is_there
        });
        self
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("the command printed:\n{:.4000}\n{}", self.out(), self.err());
        }
    }
}
