//! One process giving way to the next, on sockets that the test holds as systemd would.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::forwarding::setup::{Gate, aimed_at, reserved_port};
use crate::receiving::senders::*;
use crate::support::*;

/// Safe Rust can give a child only its first three descriptors, so a shell moves them.
const HAND_OVER: &str = r#"LISTEN_PID=$$ LISTEN_FDS=2 exec "$@" 3<&0 4<&1 </dev/null >&2"#;

struct Sockets([TcpListener; 2]);

impl Sockets {
    fn bind() -> Self {
        Self([(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()))
    }

    fn addresses(&self) -> [SocketAddr; 2] {
        self.0.each_ref().map(|listener| listener.local_addr().unwrap())
    }

    fn launch(&self, gateway: &mut Gateway) {
        let [first, second] = self.0.each_ref().map(|listener| OwnedFd::from(listener.try_clone().unwrap()));
        gateway.launch_under(&["/bin/sh", "-c", HAND_OVER, "sh"], |command| _ = command.stdin(first).stdout(second));
    }

    fn start(&self, gateway: &mut Gateway) {
        self.launch(gateway);
        gateway.until_ready().unwrap();
    }
}

/// Posts until the end, and never tries again: any failure is a panic.
fn post_steadily(ingress: SocketAddr, keeps_alive: bool, count: &AtomicUsize, end: &CancellationToken) -> Vec<Sent> {
    let (mut sent, mut kept) = (Vec::new(), None);
    while !end.is_cancelled() {
        let (mut connection, id) = (kept.take().unwrap_or_else(|| Connection::open(ingress).unwrap()), fresh_id());
        let body = body_with_id(&id);
        let reply = connection.request("POST", "/webhook", &github_headers(SECRET, "push", &id, &body), &body).unwrap();
        kept = (keeps_alive && reply.header("connection") != Some("close")).then_some(connection);
        sent.push((id, Some(reply.expect(202).id())));
        count.fetch_add(1, Ordering::SeqCst);
    }
    sent
}

fn query_steadily(admin: SocketAddr, end: &CancellationToken) {
    let token = [("Authorization", format!("Bearer {ADMIN_TOKEN}"))];
    while !end.is_cancelled() {
        Connection::open(admin).unwrap().request("GET", "/v1/stats", &token, b"").unwrap().expect(200);
    }
}

#[test]
fn an_upgrade_under_load_refuses_no_connection_and_fails_no_request() {
    let (sockets, mut gateway, mut next) = (Sockets::bind(), Gateway::new(""), Gateway::embedded(""));
    let ([ingress, admin], count, end) = (sockets.addresses(), &AtomicUsize::new(0), &CancellationToken::new());
    next.env.extend(gateway.env.clone());
    for (variable, folder) in [("HOOKLEDGER_DATA", "hookledger-data"), ("HOOKLEDGER_KEYS", "hookledger-keys")] {
        next.env.insert(variable.into(), gateway.path(folder).display().to_string());
    }
    let wait_for_more = || {
        let goal = count.load(Ordering::SeqCst) + 30;
        wait_for("more acknowledgements", || count.load(Ordering::SeqCst) >= goal);
    };
    let between: [fn(&Sockets, &mut Gateway); 3] = [
        |_, _| {},
        |_, gateway| fs::remove_dir_all(gateway.path("hookledger-data/projections")).unwrap(),
        |sockets, gateway| {
            gateway.write_config("environment = 'mistaken'");
            sockets.launch(gateway);
            gateway.until_ready().unwrap_err();
            gateway.write_config("");
        },
    ];

    let sent: Vec<_> = std::thread::scope(|scope| {
        let ending = end.clone().drop_guard();
        let senders = [true, true, true, true, false, false]
            .map(|keeps_alive| scope.spawn(move || post_steadily(ingress, keeps_alive, count, end)));
        scope.spawn(move || query_steadily(admin, end));
        sockets.start(&mut gateway);
        for meanwhile in between {
            wait_for_more();
            gateway.stop();
            meanwhile(&sockets, &mut gateway);
            sockets.start(&mut gateway);
        }
        // The new process may also come before the old one has gone.
        sockets.launch(&mut next);
        wait_for("it to find the lock", || next.log().contains("waiting for the data folder"));
        wait_for_more();
        gateway.stop();
        next.until_ready().unwrap();
        wait_for_more();
        drop(ending);
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    assert_each_is_kept_once(&next, &sent);
    assert!(!next.log().contains("discarding the projections"));
}

#[test]
fn inherited_sockets_go_by_their_names() {
    let (sockets, mut gateway) = (Sockets::bind(), Gateway::new("").with_env("LISTEN_FDNAMES", "admin:ingress"));
    sockets.start(&mut gateway);
    assert_eq!([gateway.admin, gateway.ingress], sockets.addresses());
    gateway.env.insert("LISTEN_FDNAMES".into(), "one.socket:another.socket".into());
    sockets.launch(&mut gateway);
    assert!(gateway.until_ready().unwrap_err().contains("FileDescriptorName"));
}

#[test]
fn webhooks_are_taken_while_a_stop_waits_for_a_target() {
    let (handler, gate) = Gate::handler();
    let mut gateway = Gateway::sending_to(aimed_at(&handler, json!({})));
    let first = gateway.push();
    handler.wait_for(1);
    gateway.signal(Signal::TERM);
    wait_for("/readyz to fail", || gateway.api("GET", "/readyz", Value::Null).status == 503);
    let meanwhile: Vec<_> = (0..3).map(|_| gateway.push()).collect();
    gate.open();
    assert!(gateway.wait_for_exit().success());
    gateway.start();
    assert_eq!(gateway.settle()["deliveries"]["processed"], 1 + meanwhile.len());
    assert_eq!(handler.seen().iter().filter(|seen| seen.header("webhook-id") == Some(&first)).count(), 1);
}

#[test]
fn a_webhook_outwaits_a_long_start_even_if_its_sender_does_not() {
    let (mut gateway, reserved) = (Gateway::new(SOURCES), [(); 2].map(|()| reserved_port()));
    [gateway.ingress, gateway.admin] = reserved.each_ref().map(|(socket, _)| socket.local_addr().unwrap());
    gateway.env.insert("HOOKLEDGER_INGRESS".into(), gateway.ingress.to_string());
    gateway.env.insert("HOOKLEDGER_ADMIN".into(), gateway.admin.to_string());
    // The start stands still until the token comes through this pipe.
    let token = gateway.path("hookledger-keys/admin.token");
    fs::create_dir(token.parent().unwrap()).unwrap();
    assert!(Command::new("mkfifo").arg(&token).status().unwrap().success());
    gateway.env.remove("HOOKLEDGER_ADMIN_TOKEN");
    gateway.launch();
    wait_for("the addresses to open", || Connection::open(gateway.admin).is_ok());

    let [mut patient, impatient] = ["patient", "impatient"].map(|id| {
        let mut connection = Connection::open(gateway.ingress).unwrap();
        connection.write_head("POST", "/webhook/open", &keyed(id), 2).unwrap();
        connection.write(b"{}").unwrap();
        connection
    });
    drop(impatient);
    gateway.api("GET", "/v1/stats", Value::Null).expect(503);
    fs::write(token, ADMIN_TOKEN).unwrap();
    patient.read_reply().unwrap().expect(202);
    wait_for("the other to be stored", || gateway.items("/v1/deliveries?external_id=impatient").len() == 1);
}
