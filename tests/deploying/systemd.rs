//! The unit files, and what hookledger tells systemd. No test runs systemd itself.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use tempfile::TempDir;

use super::project_text;
use crate::support::{Gateway, wait_for_some};

/// On systemd's scale, where 100 is a service with no protection. What is left is mostly the network.
const MOST_EXPOSURE: &str = "--threshold=20";

#[test]
fn systemd_is_told_of_readiness_and_of_a_stop() {
    let mut gateway = Gateway::new("");
    let manager = UnixDatagram::bind(gateway.path("notify")).unwrap();
    manager.set_nonblocking(true).unwrap();
    gateway.env.insert("NOTIFY_SOCKET".into(), gateway.path("notify").display().to_string());
    let next_message = || {
        let mut message = [0; 64];
        let length = wait_for_some("a notification", || manager.recv(&mut message).ok());
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    gateway.launch();
    assert_eq!(next_message(), "READY=1\n");
    assert!(gateway.log().contains("is ready"));
    gateway.stop();
    assert_eq!(next_message(), "STOPPING=1\n");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_the_units_sound_and_confined() {
    let folder = TempDir::new().unwrap();
    let units = ["hookledger.service", "hookledger.socket"].map(|name| {
        // The check insists that the program is there.
        let text = project_text(&format!("deploy/{name}"));
        let text = text.replace("/usr/local/bin/hookledger", env!("CARGO_BIN_EXE_hookledger"));
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    // An unknown key or a bad value is only a warning.
    let verified = Command::new("systemd-analyze").arg("verify").args(&units).output().unwrap();
    let said = String::from_utf8_lossy(&verified.stderr);
    assert!(verified.status.success() && !said.contains("hookledger"), "{said}");
    let mut judge = Command::new("systemd-analyze");
    let judged = judge.args(["security", "--offline=true", MOST_EXPOSURE]).arg(&units[0]).output().unwrap();
    assert!(judged.status.success(), "{}", String::from_utf8_lossy(&judged.stdout));
}
