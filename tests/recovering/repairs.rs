//! `hookledger repair`

use std::ops::RangeInclusive;

use super::*;

const SEGMENT: &str = "hookledger-data/log/00000000000000000001.segment";

fn head(gateway: &Gateway) -> u64 {
    gateway.get("/v1/stats")["head"].as_u64().unwrap()
}

/// Spoils every batch that begins at one of these positions, and returns the file's bytes.
fn damage(gateway: &Gateway, positions: RangeInclusive<u64>) -> Vec<u8> {
    let mut bytes = fs::read(gateway.path(SEGMENT)).unwrap();
    for start in 0..bytes.len() - 40 {
        let first = u64::from_le_bytes(bytes[start + 4..][..8].try_into().unwrap());
        if bytes[start..].starts_with(b"\xf7HLF") && positions.contains(&first) && bytes[start + 12..][..4] != [0; 4] {
            bytes[start + 36] ^= 1;
        }
    }
    fs::write(gateway.path(SEGMENT), &bytes).unwrap();
    bytes
}

fn repair(gateway: &Gateway, options: &[&str]) -> Value {
    run(gateway, &[&["repair", "--json"], options].concat(), 0).json()["repaired"].take()
}

#[test]
fn a_sound_ledger_is_left_alone_even_with_its_keys_away() {
    let mut gateway = Gateway::embedded("").started();
    gateway.deliver("github", "push", "{}");
    run(&gateway, &["repair"], 1).says("stop the gateway");
    gateway.stop();
    let before = contents(&gateway.path(LOG));
    run(&gateway, &["repair"], 0).prints("nothing was changed");
    run(&gateway, &["repair", "--keys-lost"], 0).prints("nothing was changed");
    run(&gateway, &["repair", "--keys", "unmounted"], 1).says("--keys-lost");
    let other = Gateway::embedded("").started();
    run(&gateway, &["repair", "--keys", other.path("hookledger-keys").to_str().unwrap()], 1).says("--keys-lost");
    assert!(contents(&gateway.path(LOG)) == before && !gateway.path("unmounted").exists());
}

#[test]
fn a_lost_delivery_is_named_and_those_around_it_are_kept() {
    let handler = Handler::accepting();
    let mut gateway = Gateway::embedded(&forwarding_to(&handler)).started();
    let ids = ["before", "lost", "after"].map(|id| {
        let id = post_as(&gateway, "github", SECRET, id).expect(202).id();
        (gateway.settled(&id)["position"].as_u64().unwrap(), id)
    });
    gateway.stop();
    let damaged = damage(&gateway, ids[1].0..=ids[1].0);
    assert!(gateway.try_start().unwrap_err().contains("hookledger repair"));

    let repaired = repair(&gateway, &[]);
    assert_eq!(repaired["events_lost"], json!([{"first": ids[1].0, "last": ids[1].0}]));
    assert_eq!(repaired["deliveries_lost"]["first"][0]["external_id"], "lost");
    assert!(contents(&gateway.path(LOG)).iter().any(|(_, bytes)| *bytes == damaged));
    assert_eq!(verified(&gateway, DATA)["events_lost"], 1);
    run(&gateway, &["verify"], 0).prints("LedgerRepaired").prints("1 event");
    assert_eq!(repair(&gateway, &[]), Value::Null);

    gateway.start();
    assert_eq!(gateway.events("LedgerRepaired")[0]["data"]["events_lost"], repaired["events_lost"]);
    assert_eq!(["before", "lost", "after"].map(|id| post_as(&gateway, "github", SECRET, id).status), [200, 202, 200]);
    assert_eq!(gateway.payload(&ids[2].1), b"{}");
    run(&gateway, &["resume"], 0).prints("go on");
    assert_eq!(gateway.settle()["deliveries"]["processed"], 3);
    assert_eq!(handler.seen().len(), 4);
    gateway.stop();
    run(&gateway, &["rebuild"], 0);
    verified(&gateway, DATA);
}

#[test]
fn nothing_revoked_or_erased_in_a_lost_stretch_comes_back() {
    for has_projections in [true, false] {
        let mut gateway = Gateway::embedded("").started();
        let grants = Grants::make(&gateway);
        let first = head(&gateway) + 1;
        grants.revoke(&gateway);
        gateway.put("/v1/tenants/new", json!({}));
        let erased_notes =
            || gateway.events("NotesErased").into_iter().map(|own| own["data"]["positions"].as_array().unwrap().len());
        crate::support::wait_for("the old credentials to go", || erased_notes().sum::<usize>() == 6);
        let last = head(&gateway);
        let after = gateway.deliver("acme.kept", "push", "{}");
        gateway.stop();
        damage(&gateway, first..=last);
        if !has_projections {
            fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
        }

        assert_eq!(repair(&gateway, &[])["losses_known"], has_projections);
        verified(&gateway, DATA);
        gateway.start();
        grants.assert_revoked(&gateway);
        assert_eq!(gateway.payload(&after), b"{}");
        assert_eq!(grants.kept_token_works(&gateway), has_projections);
        assert_eq!(status_of(&gateway, "GET", "/v1/tenants/new") == 200, has_projections);
    }
}

#[test]
fn a_ledger_whose_only_segment_is_gone_receives_again() {
    for has_projections in [true, false] {
        let mut gateway = Gateway::embedded("").started();
        gateway.deliver("github", "push", "{}");
        let (reached, ledger) = (head(&gateway), gateway.events("LedgerCreated")[0]["data"]["ledger"].clone());
        gateway.stop();
        fs::remove_file(gateway.path(SEGMENT)).unwrap();
        if has_projections {
            assert_eq!(repair(&gateway, &[])["losses_known"], false, "more may have followed what they saw");
        } else {
            fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap();
            run(&gateway, &["repair"], 1).says("--ledger");
            assert!(gateway.try_start().unwrap_err().contains("hookledger repair"));
            repair(&gateway, &["--ledger", ledger.as_str().unwrap(), "--environment", "prod"]);
        }
        gateway.start();
        let id = gateway.deliver("github", "push", "{}");
        assert!(gateway.settled(&id)["position"].as_u64().unwrap() > reached);
        gateway.stop();
        verified(&gateway, DATA);
    }
}

#[test]
fn a_damaged_payload_goes_on_record_and_then_stops_neither_verify_nor_backup() {
    let mut gateway = Gateway::embedded("").started();
    let [damaged, kept] = [noise(100_000), "{}".into()].map(|body| gateway.deliver("github", "push", &body));
    gateway.stop();
    let mut bytes = fs::read(gateway.path(SEGMENT)).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(gateway.path(SEGMENT), bytes).unwrap();
    run(&gateway, &["verify"], 1).says(&damaged);
    run(&gateway, &["backup", "copy"], 1).says("hookledger repair");

    let repaired = repair(&gateway, &[]);
    assert_eq!((&repaired["unreadable"], &repaired["paused"]), (&json!(1), &json!(false)));
    run(&gateway, &["backup", "copy"], 0);
    for data in [DATA, "copy"] {
        let report = verified(&gateway, data);
        assert_eq!([&report["payloads"], &report["payloads_lost"], &report["erased"]], [1, 1, 0]);
    }
    gateway.start();
    assert_eq!(gateway.payload(&kept), b"{}");
}

#[test]
fn with_its_keys_lost_a_ledger_keeps_its_events_and_receives_again() {
    for lost in ["hookledger-keys", "hookledger-keys/keyring", "hookledger-data/log/data-keys"] {
        let mut gateway = Gateway::embedded("").started();
        let grants = Grants::make(&gateway);
        run(&gateway, &["keys", "rotate"], 0);
        gateway.stop();
        fs::rename(gateway.path(lost), gateway.path("elsewhere")).unwrap();
        assert!(gateway.try_start().unwrap_err().contains("hookledger repair"));

        run(&gateway, &["repair"], 1).says("--keys-lost");
        let repaired = repair(&gateway, &["--keys-lost"]);
        assert_eq!((&repaired["digest_key_replaced"], &repaired["events_lost"]), (&json!(true), &json!([])));
        assert_eq!(repaired["parts_lost"].as_array().unwrap().len(), 1);
        gateway.start();
        assert_eq!(gateway.get(&format!("/v1/deliveries/{}", grants.kept))["payload_state"], "damaged");
        assert!(grants.kept_token_works(&gateway));
        assert_eq!(post_as(&gateway, "acme.kept", SECRET, "one").status, 404);
        gateway.put("/v1/sources/acme.kept", json!({"provider": "github", "secret": SECRET}));
        for source in ["github", "acme.kept"] {
            assert_eq!(gateway.payload(&gateway.deliver(source, "push", "{}")), b"{}");
        }
        run(&gateway, &["keys", "rotate"], 0);
        gateway.stop();
        let report = verified(&gateway, DATA);
        assert_eq!([&report["payloads"], &report["payloads_lost"]], [2, 2]);
    }
}
