//! Settings, logins, outages and changes of leader.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use eventstore::{Client, StreamMetadata};
use hookledger_contract::samples::*;
use hookledger_stand_in::Mode;
use hookledger_store::*;

use crate::support::{LEDGER, Place, block_on, s3_at};

#[test]
fn a_place_for_sealed_parts_must_be_given() {
    let place = Place::on_a_stand_in();
    let absent = hookledger_kurrent::open_with(&place.url, None, place.s3.clone()).err().unwrap().to_string();
    for message in [absent, place.refusal(&place.url, " ")] {
        assert!(message.contains("--sealed") && message.contains("HOOKLEDGER_SEALED"), "{message}");
    }
    for wrong in ["gs://bucket", "s3://", "s3://key:hunter2@bucket/prefix", "s3://bucket/?secret=hunter2"] {
        let message = place.refusal(&place.url, wrong);
        assert!(message.contains("s3://bucket/prefix") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    let place = Place::on_a_stand_in();
    let not_a_certificate = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&not_a_certificate, "-----BEGIN CERTIFICATE-----\n!").unwrap();
    let address = place.server().address();
    for (rest, cause) in [
        ("@127.0.0.1:port".into(), "hosts"),
        (format!("/x@{address}"), "percent-encode"),
        (format!("@{address}?tls=maybe"), "values"),
        (format!("@{address}?steam=other"), "`steam` is not one of"),
        (format!("@{address}?stream=a-turns"), "letters"),
        (format!("@{address}?nodePreference=follower"), "leader"),
        (format!("@{address}?tlsCaFile={}", not_a_certificate.path().display()), "cannot read"),
    ] {
        let message = place.refusal(&format!("kurrentdb://admin:hunter2{rest}"), &place.sealed);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_login_is_percent_decoded_and_a_wrong_one_refused() {
    let place = Place::on_a_stand_in();
    place.server().require_login("ledger", "p@ss/w:rd");
    let url = |password| format!("ESDB://ledger:{password}@{}/?TLS=false", place.server().address());
    let message = place.refusal(&url("hunter2"), &place.sealed);
    assert!(message.contains("refuses the login") && !message.contains("hunter2"), "{message}");
    let store = place.try_open(&url("p%40ss%2Fw:rd"), &place.sealed).unwrap();
    append(&*store, 2);
    assert_holds(&*store, 2);
}

#[test]
fn tls_is_the_default_and_the_error_says_so() {
    let place = Place::on_a_stand_in();
    let error = place.try_open(&format!("kurrentdb://{}", place.server().address()), &place.sealed).err().unwrap();
    assert!(error.to_string().ends_with("tls=false): client error (Connect)"), "{error}");
}

#[test]
#[ignore = "needs openssl"]
fn tls_works_with_the_certificates_that_compose_makes_and_with_no_others() {
    let make = || {
        let folder = tempfile::tempdir().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/make-certificates");
        let made = std::process::Command::new(script).arg(folder.path()).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        folder
    };
    let (place, ours, others) = (Place::on_a_stand_in(), make(), make());
    place.server().require_tls(&ours.path().join("node.crt"), &ours.path().join("node.key"));
    let url = |folder: &tempfile::TempDir| {
        format!("kurrentdb://{}?tlsCaFile={}/ca/ca.crt", place.server().address(), folder.path().display())
    };
    assert!(place.try_open(&url(&others), &place.sealed).is_err());
    let store = place.try_open(&url(&ours), &place.sealed).unwrap();
    append(&*store, 2);
    assert_holds(&*store, 2);
}

#[test]
fn an_outage_is_a_certain_failure_and_ends_by_itself() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    append(&*store, 2);
    place.server().set_mode(Mode::Stopped);
    // Until a client has been made during the outage, and has given up for good.
    wait_until("a client dies", || store.head().is_err_and(|error| error.to_string().contains("Connection is closed")));
    assert!(matches!(try_append(&*store, 2, 2, Space::Ordinary), Err(AppendError::Failed(_))));
    assert!(store.sharing().unwrap().set_presence(uuid::Uuid::nil(), Some(b"alive")).is_err());
    assert!(matches!(place.try_open(&place.url, &place.sealed), Err(StoreError::Unavailable(_))));
    assert_eq!(place.objects("parts").len(), 1);

    place.server().set_mode(Mode::Serving);
    wait_until("the store is back", || store.head() == Ok(2));
    append(&*store, 2);
    assert_holds(&*store, 4);
}

#[test]
fn a_read_gives_up_on_a_server_that_never_answers() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    place.server().set_mode(Mode::Frozen);
    assert!(matches!(store.read(0, 1), Err(StoreError::Unavailable(cause)) if cause.contains("in time")));
    place.server().set_mode(Mode::Serving);
    assert_eq!(store.head(), Ok(0));
}

#[test]
fn a_follower_leads_to_the_leader() {
    let place = Place::on_a_stand_in();
    let follower = place.server().follower();
    let store = place.try_open(&follower.url(), &place.sealed).unwrap();
    append(&*store, 2);
    assert_holds(&*store, 2);
}

#[test]
fn a_cluster_goes_on_when_its_leader_dies() {
    let place = Place::on_a_stand_in();
    let (leader, follower) = (place.server(), place.server().follower());
    let url = format!("kurrentdb://{},{}?tls=false", leader.address(), follower.address());
    let store = place.try_open(&url, &place.sealed).unwrap();
    append(&*store, 2);
    leader.set_mode(Mode::Stopped);
    follower.become_leader();
    wait_until("the new leader is found", || store.head() == Ok(2));
    append(&*store, 2);
    assert_holds(&*store, 4);
}

#[test]
fn a_truncated_stream_is_damage() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    append(&*store, 5);
    block_on(async {
        let (client, metadata) =
            (Client::new(place.url.parse().unwrap()), StreamMetadata::builder().truncate_before(2));
        client.unwrap().set_stream_metadata(LEDGER, &Default::default(), &metadata.build()).await.unwrap();
    });
    assert!(matches!(store.read(0, 10), Err(StoreError::Damaged { .. })));
}

#[test]
fn a_restored_database_is_noticed_even_once_it_has_grown_again() {
    let place = Place::on_a_stand_in();
    let store = place.open();
    let beat = || store.sharing().unwrap().set_presence(uuid::Uuid::nil(), Some(b"alive"));
    for _ in 0..2 {
        append(&*store, 2);
        beat().unwrap();
    }
    place.server().shorten(LEDGER, 2);
    assert!(matches!(beat(), Err(StoreError::WentBack(_))));
    append(&*place.open(), 5);
    assert!(matches!(beat(), Err(StoreError::WentBack(_))));
}

#[test]
fn a_stream_and_its_place_only_open_together() {
    let (place, other) = (Place::on_a_stand_in(), Place::on_a_stand_in());
    place.open().add_key(KeyId([0; 16]), b"wrapped").unwrap();
    assert!(place.refusal(&place.url, &other.sealed).contains("elsewhere"));
    assert!(place.refusal(&other.url, &place.sealed).contains("another ledger"));
    assert!(place.refusal(&format!("{}&stream=second", place.url), &place.sealed).contains("another ledger"));
    other.open();
    assert!(place.refusal(&place.url, &other.sealed).contains("another ledger"));
}

#[test]
fn a_newer_format_is_refused() {
    let place = Place::on_a_stand_in();
    place.open();
    let marker = format!("{}/hookledger.json", place.sealed);
    std::fs::write(&marker, std::fs::read_to_string(&marker).unwrap().replace(r#""format":1"#, r#""format":2"#))
        .unwrap();
    assert!(matches!(place.try_open(&place.url, &place.sealed), Err(StoreError::NewerFormat { found: 2, .. })));
}

#[test]
fn a_service_that_ignores_conditional_writes_is_refused() {
    let mut place = Place::on_a_stand_in();
    place.open();
    let marker = std::fs::read_to_string(format!("{}/hookledger.json", place.sealed)).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    place.s3 = s3_at(&format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            if head[0].starts_with("PUT") {
                socket.read_exact(&mut vec![0; marker.len()]).unwrap();
            }
            let headers = "Connection: close\r\nETag: \"1\"\r\nLast-Modified: Sat, 02 Jan 2027 08:00:00 GMT";
            let reply = format!("HTTP/1.1 200 OK\r\n{headers}\r\nContent-Length: {}\r\n\r\n{marker}", marker.len());
            socket.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    assert!(place.refusal(&place.url, "s3://bucket").contains("ignores If-Match"));
}

#[test]
#[ignore = "needs SeaweedFS"]
fn wrong_s3_settings_are_named() {
    let mut place = Place::in_s3();
    assert!(place.refusal(&place.url, "s3://no-such-bucket/prefix").contains("NoSuchBucket"));
    place.s3 = place.s3.with_secret_access_key("hunter2");
    let message = place.refusal(&place.url, &place.sealed);
    assert!(message.contains("SignatureDoesNotMatch") && !message.contains("hunter2"), "{message}");
}
