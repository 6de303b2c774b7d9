//! A file system that is really full.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::edges::count_statuses;
use super::senders::*;
use crate::cli::process::run;
use crate::support::*;

pub struct SmallDisk(pub TempDir);

impl SmallDisk {
    pub fn mount() -> Self {
        let folder = TempDir::new().unwrap();
        let status = Command::new("mount").args(["-t", "tmpfs", "-o", "size=96m", "tmpfs"]).arg(folder.path()).status();
        assert!(status.unwrap().success(), "cannot mount a tmpfs");
        Self(folder)
    }

    fn gateway(&self) -> Gateway {
        Gateway::embedded("").with_env("HOOKLEDGER_DATA", self.0.path().join("data").to_str().unwrap()).started()
    }

    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.path().join("ballast")).unwrap();
        let error = std::iter::repeat_with(|| ballast.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(self.0.path()).status();
    }
}

fn send_until_refused(gateway: &Gateway, sent: &mut Vec<Sent>) {
    loop {
        let id = fresh_id();
        let reply = send(gateway, "github", &id, &body_with_id(&id));
        sent.push((id, reply.header("hookledger-id").map(Into::into)));
        if reply.status != 202 {
            return assert!(reply.expect(503).header("retry-after").is_some());
        }
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_disk_refuses_honestly_starts_and_recovers() {
    let (disk, mut sent) = (SmallDisk::mount(), Vec::new());
    let mut gateway = disk.gateway();
    let id = send(&gateway, "github", "first", &body_with_id("first")).expect(202).id();
    sent.push(("first".into(), Some(id.clone())));
    let ends: [fn(&mut Gateway); 3] = [Gateway::kill, Gateway::stop, Gateway::kill];
    for end in ends {
        disk.fill();
        send_until_refused(&gateway, &mut sent);
        assert_eq!(gateway.payload(&id), body_with_id("first"));
        gateway.post("/webhook/github", &[], b"{}").expect(401);
        gateway.settle();
        end(&mut gateway);
        disk.fill();
        gateway.start();
    }
    fs::remove_file(disk.0.path().join("ballast")).unwrap();
    wait_for("room", || send(&gateway, "github", "last", &body_with_id("last")).status == 202);
    sent.push(("last".into(), None));
    assert_each_is_kept_once(&gateway, &sent);
    gateway.start();
    assert_eq!(gateway.settle()["deliveries"]["processed"], sent.len());
}

/// Stores bodies of 20 KB that do not compress.
fn store_noise(gateway: &Gateway, source: &str, count: usize) {
    let body: String = (0..20_000 / 36).map(|_| fresh_id()).collect();
    assert_eq!(count_statuses(count, |_| gateway.post_signed(source, SECRET, None, &body).status, 202), count);
}

/// Ends the gateway, takes every byte that is left, and starts it again.
fn restart_full(gateway: &mut Gateway, disk: &SmallDisk, end: fn(&mut Gateway)) {
    end(gateway);
    disk.fill();
    gateway.start();
    send_until_refused(gateway, &mut Vec::new());
}

/// With the ballast still there.
fn assert_freed(gateway: &mut Gateway) {
    wait_for("room", || send(gateway, "github", &fresh_id(), &b"{}".repeat(1000)).status == 202);
    store_noise(gateway, "github", 50);
    gateway.settle();
    gateway.stop();
    run(gateway, &["verify"], 0);
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn started_on_a_full_disk_it_can_be_read_and_backed_up_and_each_kind_of_erasure_frees_it() {
    let ways: [fn(&Gateway); 3] = [
        |gateway| drop(run(gateway, &["erase", "--tenant", "default", "--reason", "the disk is full"], 0)),
        |gateway| assert!(gateway.reload("[retention]\npayloads = '1s'")),
        |gateway| drop(gateway.put("/v1/tenants/default", json!({"retention": "1s"}))),
    ];
    for free in ways {
        let disk = SmallDisk::mount();
        let mut gateway = disk.gateway();
        let id = gateway.deliver("github", "push", r#"{"said":"a needle"}"#);
        store_noise(&gateway, "github", 200);
        restart_full(&mut gateway, &disk, Gateway::stop);
        assert_eq!(gateway.payload(&id), br#"{"said":"a needle"}"#);
        assert_eq!(gateway.items("/v1/deliveries?contains=needle").len(), 1);
        gateway.get(&format!("/v1/deliveries/{id}/proof"));
        for command in [&["deliveries"][..], &["export"], &["backup", "copy"], &["verify", "--data", "copy"]] {
            run(&gateway, command, 0);
        }
        free(&gateway);
        wait_for("the erasure", || shown(&gateway, &id)["payload_state"] == "erased");
        assert_freed(&mut gateway);
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_backlog_that_ends_on_a_full_disk_leaves_room_to_start_and_to_erase() {
    let disk = SmallDisk::mount();
    let (mut gateway, targets) = (disk.gateway(), Vec::from_iter((0..64).map(|number| format!("t{number}"))));
    gateway.add_tenant("acme", json!({"quotas": {"rate": "100000/s"}}));
    for target in &targets {
        gateway.put(&format!("/v1/tenants/acme/targets/{target}"), json!({"kind": "pull"}));
    }
    gateway.put("/v1/tenants/acme/routes/all", json!({"targets": targets}));
    store_noise(&gateway, "acme", 1600);
    gateway.once("/v1/tenants/acme/targets/t0", "/health/pending", 1600);
    restart_full(&mut gateway, &disk, Gateway::stop);

    // Each of the sends is now abandoned with an event, and the journal stops for projections that cannot be saved.
    let head = gateway.get("/v1/stats")["head"].as_u64().unwrap();
    gateway.api("DELETE", "/v1/tenants/acme", Value::Null).expect(204);
    for goal in (1..=79).map(|thousands| head + thousands * 1000) {
        wait_for("more outcomes", || gateway.get("/v1/stats")["head"].as_u64().unwrap() >= goal);
    }
    restart_full(&mut gateway, &disk, Gateway::kill);
    run(&gateway, &["erase", "--source", "acme", "--reason", "the disk is full"], 0);
    assert_freed(&mut gateway);
}
