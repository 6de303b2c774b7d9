use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use serde_json::{Value, json};

use super::process::{Process, issue_token, pin_admin_address, run};
use crate::support::{Gateway, Handler, Reaction, SECRET, github_headers, hmac_hex, wait_for};

/// With no retries, a single try that is used up fails the delivery.
const LAPTOP: &str = r#"
    targets.laptop = { kind = "pull", retry = [], sign_as = "provider", secret = "local" }
    routes.all.targets = "laptop"
"#;

fn listen(gateway: &Gateway, arguments: &[&str]) -> Process {
    let listener = Process::start(&mut gateway.command(&[&["listen"], arguments].concat()));
    listener.says("Listening to");
    listener
}

fn deliver(gateway: &Gateway, count: usize) -> Vec<String> {
    (0..count).map(|_| gateway.deliver("github", "push", "{}")).collect()
}

fn ids(handler: &Handler) -> Vec<String> {
    handler.seen().iter().map(|seen| seen.header("hookledger-id").unwrap().to_owned()).collect()
}

/// Brings a handler up on an address that was chosen beforehand.
fn come_up(address: SocketAddr) -> Handler {
    let (socket, handler) = (TcpListener::bind(address).unwrap(), Handler::accepting());
    let inner = handler.address;
    std::thread::spawn(move || {
        for outer in socket.incoming().flatten() {
            let inner = TcpStream::connect(inner).unwrap();
            for (mut from, mut to) in [(outer.try_clone().unwrap(), inner.try_clone().unwrap()), (inner, outer)] {
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    handler
}

#[test]
fn it_forwards_in_order_and_reports_each_answer() {
    let gateway = Gateway::running(LAPTOP);
    let handler = Handler::start(|seen| Reaction::Status(if seen.body == b"{}" { 204 } else { 422 }));
    let mut sent = deliver(&gateway, 5);
    let listener = listen(&gateway, &[&handler.url(), "--timeout", "1800s"]);
    let body = b"{\"n\": 12345678901234567890123}\r\n\xff";
    sent.push(gateway.post("/webhook/github", &github_headers(SECRET, "ping", "last", body), body).id());

    assert_eq!(gateway.settle()["deliveries"]["processed"], 5);
    assert_eq!(ids(&handler), sent);
    let last = &handler.seen()[5];
    assert_eq!((&*last.path, &last.body[..], last.header("x-github-event")), ("/hooks", &body[..], Some("ping")));
    assert_eq!(last.header("x-hub-signature-256").unwrap(), format!("sha256={}", hmac_hex("local", &[body])));
    assert_eq!(gateway.settled(&sent[5])["targets"][0]["last_status"], 422);
    listener.prints("github push (signed)  204 No Content").prints("422 Unprocessable Entity; returned");
}

#[test]
fn nothing_is_leased_before_the_handler_runs() {
    let gateway = Gateway::running(LAPTOP);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (sent, listener) = (deliver(&gateway, 3), listen(&gateway, &[&address.to_string()]));
    listener.says("Nothing answers");
    let handler = come_up(address);
    assert_eq!(gateway.settle()["deliveries"]["processed"], 3);
    assert_eq!((ids(&handler), gateway.events("SendTried").len()), (sent, 3));
    listener.says("The handler is up");
}

#[test]
fn a_handler_that_stops_for_longer_than_a_lease_loses_no_tries_and_no_order() {
    let (gateway, socket) = (Gateway::running(LAPTOP), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = socket.local_addr().unwrap();
    let listener = listen(&gateway, &[&address.to_string(), "--timeout", "2s"]);
    drop((socket.accept().unwrap(), socket));
    let sent = deliver(&gateway, 3);
    listener.says("Nothing answers");
    wait_for("the lease to run out", || !gateway.events("SendTried").is_empty());
    let handler = come_up(address);
    assert_eq!(gateway.settle()["deliveries"]["processed"], 3);
    assert_eq!(ids(&handler), sent);
}

#[test]
fn it_resumes_after_a_crash_of_the_gateway() {
    let (mut gateway, handler) = (Gateway::running(LAPTOP), Handler::accepting());
    pin_admin_address(&mut gateway);
    let (listener, mut sent) = (listen(&gateway, &[&handler.url()]), deliver(&gateway, 1));
    listener.prints(&sent[0]);
    gateway.kill();
    listener.says("Cut off");
    gateway.start();
    sent.extend(deliver(&gateway, 2));
    listener.says("is back").prints(&sent[2]);
    assert_eq!(ids(&handler), sent);
}

#[test]
fn a_consumer_token_is_enough_until_it_is_revoked() {
    let (gateway, handler) = (Gateway::running(LAPTOP), Handler::accepting());
    let [id, token] = issue_token(&gateway, "consumer", "default");
    let gateway = gateway.with_env("HOOKLEDGER_ADMIN_TOKEN", &token);
    run(&gateway, &["listen", &handler.url()], 1).says("--tenant and --target");
    let listener = listen(&gateway, &[&handler.url(), "--tenant", "default", "--target", "laptop", "--json"]);
    listener.prints(&deliver(&gateway, 1)[0]);
    assert_eq!(listener.json()["status"], 200);
    gateway.api("DELETE", &format!("/v1/tokens/{id}"), Value::Null).expect(204);
    deliver(&gateway, 1);
    listener.ends_with(1).says("refused the token");
    assert_eq!(handler.seen().len(), 1);
}

#[test]
fn it_makes_a_target_when_asked_and_ends_when_that_is_deleted() {
    let (gateway, handler) = (Gateway::running("routes.drop = { targets = [], stop = true }"), Handler::accepting());
    let advice = run(&gateway, &["listen", &handler.url()], 1).says("--create").err();
    run(&Gateway::new(advice.split_once("\n\n").unwrap().1), &["check"], 0).prints("1 target, 1 route");
    assert!(gateway.events("TargetSaved").is_empty());

    let listener = listen(&gateway, &[&handler.url(), "--create"]);
    listener.prints(&deliver(&gateway, 1)[0]);
    for collection in ["routes", "targets"] {
        gateway.api("DELETE", &format!("/v1/tenants/default/{collection}/listen"), Value::Null).expect(204);
    }
    listener.ends_with(1).says("cannot listen to default/listen");
}

#[test]
fn it_neither_guesses_nor_changes_what_is_there() {
    let (gateway, handler) =
        (Gateway::running("routes.rest = { targets = [], fallback = true }"), Handler::accepting());
    run(&gateway, &["listen", &handler.url(), "--create"], 1).says("would silence the fallback route rest");
    run(&gateway, &["listen", &handler.url(), "--create", "--target", "rest"], 1).says("the name is taken");
    assert!(gateway.events("TargetSaved").is_empty());
    for name in ["one", "two"] {
        gateway.put(&format!("/v1/tenants/default/targets/{name}"), json!({"kind": "pull"}));
    }
    run(&gateway, &["listen", &handler.url()], 1).says("--tenant default --target two");
}
