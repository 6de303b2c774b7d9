//! Starting, reading the file again, and stopping.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::senders::*;
use crate::support::*;

const OPEN: &str = "[sources.open]\nprovider = 'open'\n";

#[track_caller]
fn assert_refuses_to_start(gateway: &mut Gateway, words: &[&str]) {
    let printed = gateway.try_start().unwrap_err();
    assert!(words.iter().all(|word| printed.contains(word)), "{words:?} in {printed}");
}

#[test]
fn a_bad_file_stops_the_start_with_its_line_and_cause() {
    let mut gateway = Gateway::new("").with_env("EMPTY", "");
    for (rest, line, cause) in [
        ("provider = 'stripe'\nsecert = 'x'", 4, "secert"),
        ("provider = 'stripe'\nsecret = { env = 'UNSET' }", 4, "UNSET"),
        ("provider = 'stripe'\nsecret = { env = 'EMPTY' }", 4, "empty"),
        ("provider = 'stripe'\nsecret = { file = 'absent.txt' }", 4, "absent.txt"),
        ("provider = 'stripe'\nsecret = []", 4, "empty"),
        ("provider = 'stripe'\nsecret = \"typed-secret", 4, "string"),
        ("provider = 'stripe'\ntolerance = 'soon'", 4, "soon"),
        ("provider = 'open'\n[targets.app]\nkind = 'pull'\nsecret = []", 6, "empty"),
        ("provider = 'strype'", 3, "strype"),
        ("provider = 'open'\n[source.other]", 4, "source"),
        ("provider = 'open'\n[routes.all]\ntargets = ['nowhere']", 4, "nowhere"),
    ] {
        let clean = format!("# Billing\n[sources.billing]\n{rest}\n");
        for text in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean] {
            gateway.write_config(&text);
            assert_refuses_to_start(&mut gateway, &[&format!("hookledger.toml:{line}:"), cause]);
        }
    }
    assert!(!gateway.log().contains("typed-secret"));
    assert!(!gateway.path("hookledger-data").exists() && !gateway.path("hookledger-keys").exists());
    gateway.write_config(&format!("\u{feff}{}", SOURCES.replace('\n', "\r\n")));
    gateway.start();
    send(&gateway, "stripe", "", b"{}").expect(202);
    assert_refuses_to_start(&mut gateway.with_env("HOOKLEDGER_CONFIG", "absent.toml"), &["absent.toml"]);
}

#[test]
fn a_source_without_a_secret_starts_disabled() {
    let gateway = Gateway::running("[sources.stripe]\nprovider = 'stripe'");
    assert!(gateway.log().contains("stripe has no secret"));
    gateway.post("/webhook/stripe", &stripe_headers("", now_seconds(), b"{}"), b"{}").expect(404);
}

#[test]
fn sighup_takes_a_good_file_whole_and_a_bad_one_not_at_all() {
    let gateway = Gateway::running("");
    assert!(gateway.reload(OPEN));
    let head = gateway.get("/v1/stats")["head"].take();
    let other = "[sources.other]\nprovider = 'open'\n";
    for bad in
        [format!("{other}typo = 1"), format!("environment = 'test'\n{other}"), format!("{other}tenant = 'nobody'")]
    {
        assert!(!gateway.reload(&bad), "{bad}");
    }
    assert_eq!(gateway.get("/v1/stats")["head"], head);
    send(&gateway, "open", "one", b"").expect(202);
    send(&gateway, "other", "one", b"").expect(404);
}

#[test]
fn sighup_during_the_start_does_not_end_the_process() {
    let gateway = Gateway::new("");
    // A pipe in the file's place holds the start until the signal has been sent.
    let file = gateway.path("hookledger.toml");
    fs::remove_file(&file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&file).status().unwrap().success());
    let log = fs::File::create(gateway.path("server.log")).unwrap();
    let mut process = gateway.command(&["serve"]).stdout(Stdio::null()).stderr(log).spawn().unwrap();
    let pipe = fs::File::options().write(true).open(&file).unwrap();
    kill_process(Pid::from_child(&process), Signal::HUP).unwrap();
    fs::remove_file(&file).unwrap();
    drop(pipe);
    wait_for("its end or the reload", || process.try_wait().unwrap().is_some() || gateway.log().contains("read again"));
    let ended = process.try_wait().unwrap();
    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!(ended, None);
}

#[test]
fn what_leaves_the_file_is_disabled_loudly_and_can_come_back() {
    let mut gateway = Gateway::running(OPEN);
    let id = send(&gateway, "open", "one", b"kept").expect(202).id();
    gateway.api("DELETE", "/v1/sources/open", Value::Null).expect(409);
    gateway.write_config("");
    gateway.start();
    assert!(gateway.log().contains("no longer in the file"));
    send(&gateway, "open", "two", b"").expect(404);
    assert_eq!(gateway.payload(&id), b"kept");
    assert!(gateway.reload(OPEN));
    assert_eq!(send(&gateway, "open", "one", b"kept").expect(200).id(), id);
}

#[test]
fn a_second_process_is_refused() {
    let gateway = Gateway::running(OPEN);
    let second = gateway.command(&["serve"]).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another process"));
    send(&gateway, "open", "one", b"").expect(202);
}

#[test]
fn a_ledger_starts_only_with_its_own_log_keys_and_environment() {
    let (mut gateway, stranger) = (Gateway::embedded("").started(), Gateway::running(""));
    let id = gateway.deliver("github", "push", "{}");
    gateway.stop();
    for (missing, cause) in [
        ("hookledger-keys", "keyring"),
        ("hookledger-keys/keyring", "keyring"),
        ("hookledger-data", "no log"),
        ("hookledger-data/log", "no log"),
    ] {
        fs::rename(gateway.path(missing), gateway.path("aside")).unwrap();
        assert_refuses_to_start(&mut gateway, &[cause]);
        assert!(!gateway.path(missing).exists(), "{missing} was made anew");
        fs::rename(gateway.path("aside"), gateway.path(missing)).unwrap();
    }
    gateway.env.insert("HOOKLEDGER_KEYS".into(), stranger.path("hookledger-keys").display().to_string());
    assert_refuses_to_start(&mut gateway, &["wrong keys"]);
    gateway.env.remove("HOOKLEDGER_KEYS");
    gateway.write_config("environment = 'staging'");
    assert_refuses_to_start(&mut gateway, &["staging", "prod"]);
    gateway.write_config("");
    gateway.start();
    assert_eq!(gateway.payload(&id), b"{}");
}

#[test]
fn the_keyring_may_come_from_the_environment() {
    let keyring = |digits: &str| format!("hookledger-keyring-v1:1={}\n", digits.repeat(32));
    let mut gateway = Gateway::new("").with_env("HOOKLEDGER_KEYRING", &keyring("a1"));
    gateway.start();
    let id = gateway.deliver("github", "push", "{}");
    for (given, cause) in [(keyring("b2"), "wrong keys"), (keyring("a"), "keyring"), ("".into(), "empty")] {
        gateway.env.insert("HOOKLEDGER_KEYRING".into(), given);
        assert_refuses_to_start(&mut gateway, &[cause]);
    }
    gateway.env.insert("HOOKLEDGER_KEYRING".into(), keyring("a1"));
    gateway.start();
    assert_eq!(gateway.payload(&id), b"{}");
    assert!(!gateway.path("hookledger-keys/keyring").exists() && !gateway.log().contains("a1a1a1a1"));
}

#[test]
fn a_first_start_makes_private_folders_and_says_what_matters() {
    let mut gateway = Gateway::embedded("").started();
    let ledger = gateway.events("LedgerCreated")[0]["data"]["ledger"].as_str().unwrap().to_owned();
    let banner: String = gateway.log().lines().filter(|line| !line.starts_with('{')).collect();
    let webhook = format!("http://{}/webhook/github", gateway.ingress);
    for said in [&ledger, "hookledger-data", "hookledger-keys", "back up", &webhook] {
        assert!(banner.contains(said), "{said} in {banner}");
    }
    let token = fs::read_to_string(gateway.path("hookledger-keys/admin.token")).unwrap();
    gateway.api_as(token.trim(), "GET", "/v1/stats", Value::Null).expect(401);
    gateway.env.remove("HOOKLEDGER_ADMIN_TOKEN");
    gateway.start();
    gateway.api_as(token.trim(), "GET", "/v1/stats", Value::Null).expect(200);
    assert!(!gateway.log().contains(token.trim()));

    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for folder in ["hookledger-data", "hookledger-keys"].map(|name| gateway.path(name)) {
        assert_eq!(fs::read_to_string(folder.join(".gitignore")).unwrap().trim(), "*");
        assert_eq!(mode(&folder), 0o700);
    }
    for file in ["hookledger-data/log", "hookledger-keys"].iter().flat_map(|name| files_under(&gateway.path(name))) {
        assert_eq!(mode(&file), 0o600, "{}", file.display());
    }
}

#[test]
fn idling_and_plain_restarts_add_no_events() {
    let mut gateway = Gateway::embedded(SOURCES).started();
    gateway.deliver("github", "push", "{}");
    let before = gateway.settle();
    wait_for("the periodic work to have run", || metrics(&gateway).contains("hookledger_unsaved_events 0\n"));
    assert!(gateway.reload(SOURCES));
    gateway.stop();
    gateway.start();
    gateway.start();
    assert_eq!(gateway.get("/v1/stats"), before);
}

#[test]
fn sigterm_fails_readyz_and_then_drains() {
    let mut gateway = Gateway::new(OPEN).with_env("HOOKLEDGER_DRAIN_DELAY", "3s");
    gateway.start();
    let mut upload = Connection::open(gateway.ingress).unwrap();
    upload.write_head("POST", "/webhook/open", &[], 4).unwrap();
    upload.write(b"la").unwrap();
    let probe = |path| Connection::open(gateway.ingress).unwrap().request("GET", path, &[], b"").unwrap().status;
    gateway.signal(Signal::TERM);
    wait_for("/readyz to fail", || probe("/readyz") == 503);
    assert_eq!(probe("/healthz"), 200);
    send(&gateway, "open", "meanwhile", b"").expect(202);
    upload.0.get_mut().write_all(b"st").unwrap();
    let id = upload.read_reply().unwrap().expect(202).id();
    drop(upload);
    assert!(gateway.wait_for_exit().success());
    gateway.start();
    assert_eq!(gateway.payload(&id), b"last");
    assert_eq!(gateway.settle()["deliveries"]["processed"], 2);
}
