//! A file system that is really full.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::process::Command;

use tempfile::TempDir;

use super::senders::*;
use crate::support::*;

pub struct SmallDisk(pub TempDir);

impl SmallDisk {
    pub fn mount() -> Self {
        let folder = TempDir::new().unwrap();
        let status = Command::new("mount").args(["-t", "tmpfs", "-o", "size=48m", "tmpfs"]).arg(folder.path()).status();
        assert!(status.unwrap().success(), "cannot mount a tmpfs");
        Self(folder)
    }

    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.0.path().join("ballast")).unwrap();
        let error = std::iter::repeat_with(|| ballast.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg(self.0.path()).status();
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
    let mut gateway = Gateway::embedded("").with_env("HOOKLEDGER_DATA", disk.0.path().join("data").to_str().unwrap());
    gateway.start();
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
