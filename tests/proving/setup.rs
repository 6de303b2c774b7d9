//! An auditor's few steps, and a forger's who has the files.

use std::fs;

use hookledger_store::{
    EmbeddedOptions, EmbeddedSnapshot, EmbeddedStore, Entry, Part, PartId, Space, Store, StoredCheckpoint,
};
use serde_json::Value;

use crate::cli::process::{Process, run};
use crate::support::*;

pub const KEY: &str = "hookledger-keys/checkpoint.pub";
pub const LOG: &str = "hookledger-data/log";
pub const STRIPE: &str = "[sources.stripe]\nprovider = 'stripe'\nsecret = { env = 'SECRET' }\n";

pub fn fetch(gateway: &Gateway, path: &str) -> String {
    gateway.api("GET", path, Value::Null).expect(200).text()
}

pub fn save(gateway: &Gateway, file: &str, bytes: impl AsRef<[u8]>) {
    fs::write(gateway.path(file), bytes).unwrap();
}

/// Saves the checkpoint of the log as it is now, and gives its size.
pub fn save_checkpoint(gateway: &Gateway, file: &str) -> u64 {
    let note = fetch(gateway, "/v1/checkpoint");
    save(gateway, file, &note);
    size_of(&note)
}

pub fn size_of(note: &str) -> u64 {
    note.lines().nth(1).unwrap().parse().unwrap()
}

/// The arguments are split at spaces.
#[track_caller]
pub fn command(gateway: &Gateway, line: &str, status: i32) -> Process {
    run(gateway, &line.split(' ').collect::<Vec<_>>(), status)
}

#[track_caller]
pub fn verify(gateway: &Gateway, arguments: &str, status: i32) -> Process {
    command(gateway, format!("verify --key {KEY} {arguments}").trim_end(), status)
}

pub fn metric(gateway: &Gateway, name: &str) -> u64 {
    let (all, name) = (fetch(gateway, "/metrics"), format!("hookledger_{name} "));
    all.lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
}

/// Two bodies under one id. Returns the delivery's id.
pub fn deliver_with_variant(gateway: &Gateway) -> String {
    let send = |pending: u32| {
        let body = format!(r#"{{"id":"evt_1","type":"invoice.paid","pending_webhooks":{pending}}}"#);
        gateway.post("/webhook/stripe", &stripe_headers(SECRET, now_seconds(), body.as_bytes()), body.as_bytes())
    };
    send(0).expect(202);
    send(1).expect(200).id()
}

pub fn erase(gateway: &Gateway, id: &str) {
    gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload?reason=asked"), Value::Null).expect(204);
}

/// All that a stopped ledger's store holds, but for its keys.
#[derive(Clone)]
pub struct Contents {
    pub entries: Vec<Entry>,
    /// Smallest first.
    pub checkpoints: Vec<StoredCheckpoint>,
}

impl Contents {
    pub fn of(gateway: &Gateway) -> Self {
        let store = EmbeddedSnapshot::open_stopped(&gateway.path(LOG)).unwrap();
        let entry = |position: u64| {
            let parts = (0..).map_while(|slot| match store.part(PartId { position, slot }).unwrap() {
                Part::Stored(bytes) => Some(bytes),
                Part::Erased => Some(Vec::new()),
                Part::Missing => None,
            });
            Entry { line: store.read(position - 1, 1).unwrap()[0].line.to_vec(), parts: parts.collect() }
        };
        let checkpoints = store.checkpoints(u64::MAX, 1000).unwrap().into_iter().rev().collect();
        let contents = Self { entries: (1..=store.head().unwrap()).map(entry).collect(), checkpoints };
        store.close().unwrap();
        contents
    }

    /// The index of the `nth` event that has this text.
    pub fn find(&self, text: &str, nth: usize) -> usize {
        let has_text = |index: &usize| String::from_utf8_lossy(&self.entries[*index].line).contains(text);
        (0..self.entries.len()).filter(has_text).nth(nth).unwrap()
    }

    pub fn edit(&mut self, index: usize, old: &str, new: &str) {
        let line = String::from_utf8(self.entries[index].line.clone()).unwrap();
        assert!(line.contains(old), "{line}");
        self.entries[index].line = line.replace(old, new).into();
    }

    /// Replaces the log with a well-formed one, whose checksums hold. The projections stay.
    pub fn plant(&self, gateway: &Gateway) {
        let (log, forged) = (gateway.path(LOG), gateway.path("forged"));
        let old = EmbeddedSnapshot::open(&log).unwrap();
        let (store, _) = EmbeddedStore::open(&forged, EmbeddedOptions::default()).unwrap();
        let keys = old.key_ids().unwrap().into_iter().map(|id| (id, old.key(id).unwrap().unwrap()));
        store.put_keys(&keys.collect::<Vec<_>>()).unwrap();
        store.append(0, &self.entries, Space::Ordinary).unwrap();
        self.checkpoints.iter().for_each(|checkpoint| store.add_checkpoint(checkpoint).unwrap());
        store.close().unwrap();
        fs::remove_dir_all(&log).unwrap();
        fs::rename(forged, log).unwrap();
    }
}
