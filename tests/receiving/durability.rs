//! Crashes, lost projections and damaged files.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::senders::*;
use crate::support::*;

#[test]
fn ten_kills_under_load_lose_and_double_nothing() {
    let (mut gateway, mut sent) = (Gateway::running(""), Vec::new());
    for round in 0..10 {
        sent.extend(under_load(gateway.ingress, |wait_for_more| {
            wait_for_more(10 + 3 * round);
            gateway.kill();
        }));
        gateway.start();
    }
    assert_each_is_kept_once(&gateway, &sent);
    let positions = gateway.items("/v1/events").into_iter().map(|event| event["position"].as_u64().unwrap());
    assert!(positions.eq(1..=gateway.get("/v1/stats")["head"].as_u64().unwrap()));
}

fn answers(gateway: &Gateway) -> Vec<Value> {
    let lists =
        ["deliveries", "deliveries?source=stripe", "deliveries?external_id=one", "rejections", "events", "sources"];
    let mut answers = vec![gateway.get("/v1/stats"), gateway.get("/v1/stats?as_of=15")];
    answers.extend(lists.map(|list| json!(gateway.items(&format!("/v1/{list}")))));
    for delivery in gateway.items("/v1/deliveries") {
        let id = delivery["id"].as_str().unwrap();
        answers.extend([shown(gateway, id), gateway.get(&format!("/v1/deliveries/{id}/events"))]);
    }
    answers
}

#[test]
fn without_sound_projections_the_answers_are_the_same() {
    let mut gateway = Gateway::embedded(&format!("public_url = 'https://hooks.example.com'\n{SOURCES}")).started();
    for provider in ["github", "stripe", "custom", "token"] {
        send(&gateway, provider, "one", &body_with_id("one")).expect(202);
        send(&gateway, provider, "one", br#"{"id":"one","deliveryId":"one"}"#);
    }
    gateway.settle();
    let (before, folder) = (answers(&gateway), gateway.path("hookledger-data/projections"));
    let rewrite = |change: fn(&mut Vec<u8>)| {
        for file in files_under(&folder) {
            let mut bytes = fs::read(&file).unwrap();
            change(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
    };
    let harms: [(&str, &dyn Fn()); 6] = [
        ("deleted", &|| fs::remove_dir_all(&folder).unwrap()),
        ("overwritten", &|| rewrite(|bytes| bytes.fill(0x5a))),
        ("emptied", &|| rewrite(Vec::clear)),
        ("cut", &|| rewrite(|bytes| bytes.truncate(bytes.len() / 2))),
        ("spoilt at the end", &|| rewrite(|bytes| bytes.iter_mut().rev().take(64).for_each(|byte| *byte ^= 0xff))),
        ("without its largest file", &|| {
            let largest = files_under(&folder).into_iter().max_by_key(|file| file.metadata().unwrap().len());
            fs::remove_file(largest.unwrap()).unwrap();
        }),
    ];
    for (name, harm) in harms {
        gateway.stop();
        harm();
        gateway.try_start().unwrap_or_else(|printed| panic!("{name}: {printed}"));
        assert_eq!(answers(&gateway), before, "{name}");
    }
    send(&gateway, "github", "one", &body_with_id("one")).expect(200);
}

fn segment(gateway: &Gateway) -> PathBuf {
    let mut files = files_under(&gateway.path("hookledger-data/log")).into_iter();
    files.find(|file| file.extension().is_some_and(|extension| extension == "segment")).unwrap()
}

/// Where the events and the sealed parts are of the batch that starts at a position. `docs/storage.md` has the layout.
fn batch_at(gateway: &Gateway, position: u64) -> (Range<usize>, Range<usize>) {
    let (bytes, start) = (fs::read(segment(gateway)).unwrap(), [&b"\xf7HLF"[..], &position.to_le_bytes()].concat());
    let frame = bytes.windows(start.len()).rposition(|window| window == start).unwrap();
    let length = |offset| u32::from_le_bytes(*bytes[frame + offset..].first_chunk().unwrap()) as usize;
    let parts = frame + 32 + length(16);
    (frame + 32..parts, parts..parts + length(20))
}

fn flip(gateway: &Gateway, offset: usize) {
    let mut bytes = fs::read(segment(gateway)).unwrap();
    bytes[offset] ^= 0xff;
    fs::write(segment(gateway), bytes).unwrap();
}

/// Stores the ids `one` and `two` and stops. Returns their deliveries' ids, and the first's position.
fn stopped_with_two(config: &str, provider: &str) -> (Gateway, [String; 2], u64) {
    let mut gateway = Gateway::embedded(config).started();
    let deliveries = ["one", "two"].map(|id| gateway.settled(&send(&gateway, provider, id, &body_with_id(id)).id()));
    gateway.stop();
    let position = deliveries[0]["position"].as_u64().unwrap();
    (gateway, deliveries.map(|delivery| delivery["id"].as_str().unwrap().into()), position)
}

#[test]
fn a_torn_tail_is_set_aside_and_reported_once_whoever_finds_it() {
    for is_found_offline in [false, true] {
        let (mut gateway, ids, position) = stopped_with_two("", "github");
        let (_, parts) = batch_at(&gateway, position + 2);
        fs::File::options().write(true).open(segment(&gateway)).unwrap().set_len(parts.end as u64 - 9).unwrap();
        if is_found_offline {
            assert!(gateway.command(&["rebuild"]).output().unwrap().status.success());
        }
        gateway.start();
        assert!(is_found_offline || gateway.log().contains("torn"));
        gateway.stop();
        gateway.start();
        let [event] = &gateway.events("TornTailSetAside")[..] else { panic!("it is not reported once") };
        let saved = gateway.path("hookledger-data/log").join(event["data"]["file"].as_str().unwrap());
        assert_eq!(event["data"]["bytes"], saved.metadata().unwrap().len());
        assert_eq!(gateway.payload(&ids[0]), body_with_id("one"));
        gateway.api("GET", &format!("/v1/deliveries/{}", ids[1]), Value::Null).expect(404);
        send(&gateway, "github", "two", &body_with_id("two")).expect(202);
    }
}

#[test]
fn damaged_events_and_a_newer_format_stop_the_start_and_nothing_is_cut() {
    let (mut gateway, ids, position) = stopped_with_two("", "github");
    for (offset, cause) in [(batch_at(&gateway, position).0.start + 20, "damaged"), (9, "newer")] {
        flip(&gateway, offset);
        let before = fs::read(segment(&gateway)).unwrap();
        let printed = gateway.try_start().unwrap_err();
        assert!(printed.contains(cause) && printed.contains(".segment"), "{printed}");
        assert!(fs::read(segment(&gateway)).unwrap() == before);
        flip(&gateway, offset);
    }
    gateway.start();
    assert_eq!(gateway.payload(&ids[1]), body_with_id("two"));
}

#[test]
fn a_damaged_payload_affects_only_its_delivery_and_a_redelivery_mends_it() {
    for (provider, other_bytes_get, is_body) in [("github", 200, true), ("open", 409, true), ("github", 200, false)] {
        let handler = Handler::accepting();
        let target = format!("[targets.app]\nurl = '{}'\nallow_private = true", handler.url());
        let route = format!("[routes.all]\ntargets = ['app']\nmatch = {{ source = '{provider}' }}");
        let (mut gateway, [id, other], position) = stopped_with_two(&format!("{SOURCES}{target}\n{route}"), provider);
        let (_, parts) = batch_at(&gateway, position);
        flip(&gateway, if is_body { parts.end - 10 } else { parts.start + 30 });
        gateway.start();
        let download = || gateway.api("GET", &format!("/v1/deliveries/{id}/payload"), Value::Null);
        assert_eq!(shown(&gateway, &id)["payload_state"], "damaged");
        assert_eq!(gateway.payload(&other), body_with_id("two"));
        assert_eq!(gateway.items("/v1/deliveries").len(), 2);
        for (term, found, unreadable) in [("note.made", 2 - usize::from(is_body), is_body), ("absent", 0, true)] {
            let page = gateway.get(&format!("/v1/deliveries?contains={term}"));
            assert_eq!(page["items"].as_array().unwrap().len(), found);
            assert_eq!(page["unreadable"], json!(unreadable.then_some([&id])));
        }
        assert!(gateway.api("POST", &format!("/v1/deliveries/{id}/replay"), Value::Null).status < 300);
        assert_eq!(gateway.settled(&id)["status"], "failed");

        send(&gateway, provider, "one", b"other bytes").expect(other_bytes_get);
        assert_eq!(gateway.settled(&id)["payload_state"], "damaged");
        download().expect(if is_body { 500 } else { 200 });

        for _ in 0..2 {
            assert_eq!(send(&gateway, provider, "one", &body_with_id("one")).expect(200).id(), id);
        }
        let delivery = gateway.settled(&id);
        assert_eq!((&delivery["payload_state"], &delivery["status"]), (&json!("stored"), &json!("processed")));
        assert_eq!(delivery["variants"].as_array().unwrap().len(), 1 + usize::from(other_bytes_get == 200));
        assert_eq!(download().expect(200).body, body_with_id("one"));
        assert_eq!(handler.seen()[2].body, body_with_id("one"));
    }
}

#[test]
fn a_redelivery_that_nothing_is_left_to_compare_with_is_kept_as_a_variant() {
    let (mut gateway, [id, _], position) = stopped_with_two(SOURCES, "open");
    let (_, parts) = batch_at(&gateway, position);
    flip(&gateway, parts.start + 30);
    flip(&gateway, parts.end - 10);
    gateway.start();
    assert_eq!(send(&gateway, "open", "one", &body_with_id("one")).expect(200).id(), id);
    assert_eq!(shown(&gateway, &id)["payload_state"], "damaged");
    let variant = gateway.api("GET", &format!("/v1/deliveries/{id}/payload?variant=1"), Value::Null);
    assert_eq!(variant.expect(200).body, body_with_id("one"));
}

#[test]
fn a_log_that_has_become_shorter_is_put_on_record() {
    let mut gateway = Gateway::embedded("").started();
    let kept = gateway.deliver("github", "push", "{}");
    gateway.settle();
    gateway.stop();
    let backup = fs::read(segment(&gateway)).unwrap();
    gateway.start();
    gateway.deliver("github", "push", "{}");
    let reached = gateway.settle()["head"].clone();
    gateway.stop();

    fs::write(segment(&gateway), backup).unwrap();
    gateway.start();
    assert_eq!(gateway.events("LogFoundShortened")[0]["data"], json!({"reached": reached}));
    assert!(gateway.log().contains("the log is shorter than it was"));
    assert_eq!(gateway.items("/v1/deliveries").iter().map(|delivery| &delivery["id"]).collect::<Vec<_>>(), [&kept]);
}

#[test]
fn a_shortening_that_other_commands_met_first_is_put_on_record_once() {
    for commands in [&["rebuild"][..], &["keys list", "rebuild"]] {
        let mut gateway = Gateway::embedded("").started();
        gateway.stop();
        let backup = fs::read(segment(&gateway)).unwrap();
        gateway.start();
        gateway.deliver("github", "push", "{}");
        gateway.settle();
        gateway.stop();

        fs::write(segment(&gateway), backup).unwrap();
        for command in commands {
            crate::cli::process::run(&gateway, &command.split(' ').collect::<Vec<_>>(), 0);
        }
        for _ in 0..2 {
            gateway.start();
            assert_eq!(gateway.events("LogFoundShortened").len(), 1, "{commands:?}");
            assert_eq!(gateway.get("/v1/retention")["paused"], true);
            gateway.stop();
        }
    }
}
