//! The disk space of erased payloads.

use super::*;

#[test]
fn retention_gives_a_quiet_ledger_its_space_back_and_keeps_its_credentials() {
    let mut gateway = Gateway::embedded("").started();
    gateway.put("/v1/sources/own", json!({"provider": "github", "secret": SECRET}));
    for _ in 0..30 {
        gateway.deliver("own", "push", &noise(100_000));
    }
    let stored = || -> u64 {
        let files = fs::read_dir(gateway.path(LOG)).unwrap().flatten().filter(|entry| entry.file_name() != "reserve");
        files.filter_map(|entry| entry.metadata().ok()).map(|about| about.len()).sum()
    };
    assert!(stored() > 2_500_000);
    assert!(gateway.reload("[retention]\npayloads = \"1s\"\n"));
    crate::support::wait_for("the space to come back", || stored() < 500_000);

    gateway.start();
    gateway.deliver("own", "push", "{}");
    gateway.stop();
    assert!(verified(&gateway, DATA)["erased"].as_u64().unwrap() > 25);
}
