//! The client against loopback HTTP and TLS servers.

mod peer;

use std::time::Duration;

use bytes::Bytes;
use hookledger_outbound::{Category, Client, Failure, Policy, PolicyError, Truncated};
use http::{Request, Response};
use peer::{Authority, HANG_UP, OK, Peer};
use rustls::version::{TLS12, TLS13};
use tokio::net::{TcpListener, TcpSocket};

const SHORT: Duration = Duration::from_millis(50);

fn local() -> Policy {
    Policy { allow_private: true, ..Policy::default() }
}

fn post(url: &str) -> Request<Bytes> {
    let request = Request::post(url).header("content-type", "text/plain").header("authorization", "Bearer hush");
    request.header("webhook-signature", "v1,hush").body(Bytes::from("payload")).unwrap()
}

async fn send(policy: Policy, url: &str) -> Result<Response<Bytes>, Failure> {
    Client::new(policy).unwrap().send(post(url)).await
}

async fn fails(policy: Policy, url: &str) -> (Category, bool) {
    let failure = send(policy, url).await.unwrap_err();
    (failure.category, failure.maybe_delivered)
}

/// Sends, and lets the whole timeout pass once the peer has the request.
async fn send_and_outwait(peer: &Peer) -> Result<Response<Bytes>, Failure> {
    let url = peer.url();
    let sending = tokio::spawn(async move { send(local(), &url).await });
    while peer.requests().is_empty() {
        tokio::task::yield_now().await;
    }
    // A paused clock jumps to the next timer, so a near one lets the client first read what the peer wrote.
    tokio::time::pause();
    tokio::time::sleep(Duration::from_millis(1)).await;
    sending.await.unwrap()
}

fn redirect(status: u16, location: &str) -> String {
    format!("HTTP/1.1 {status} Moved\r\nlocation: {location}\r\ncontent-length: 0\r\n\r\n")
}

fn following() -> Policy {
    Policy { follow_redirects: true, ..local() }
}

#[tokio::test]
async fn any_status_is_an_answer_and_the_connection_is_kept() {
    let peer = Peer::start(&["HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n", OK], None).await;
    let client = Client::new(local()).unwrap();
    assert_eq!(client.send(post(&peer.url())).await.unwrap().status(), 503);
    let response = client.clone().send(post(&peer.url()).map(|_| Bytes::new())).await.unwrap();
    assert_eq!((response.body().as_ref(), response.extensions().get::<Truncated>()), (&b"ok"[..], None));
    let requests = peer.requests();
    assert!(requests[0].contains("user-agent: hookledger/") && requests[0].ends_with("\r\n\r\npayload"));
    assert!(requests[1].contains("content-length: 0\r\n"));
    assert_eq!(peer.connections(), 1);
}

#[tokio::test]
async fn the_guard_refuses_before_connecting() {
    let peer = Peer::start(&[OK], None).await;
    send(local(), &peer.url()).await.unwrap();
    for origin in ["http://127.0.0.1", "https://127.0.0.1", "https://localhost", "https://0x7f.1"] {
        assert_eq!(fails(Policy::default(), &format!("{origin}:{}/", peer.port)).await, (Category::Blocked, false));
    }
    for url in [&peer.url().replace("//", "//user:word@"), &peer.url().replace("http", "ftp"), "/hook"] {
        assert_eq!(fails(local(), url).await, (Category::Blocked, false), "{url}");
    }
    assert_eq!(peer.connections(), 1);
}

#[tokio::test]
async fn a_closed_port_delivers_nothing() {
    let unlistening = TcpSocket::new_v4().unwrap();
    unlistening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", unlistening.local_addr().unwrap());
    assert_eq!(fails(local(), &url).await, (Category::Connect, false));
    let peer = Peer::start(&[&redirect(307, &url)], None).await;
    assert_eq!(fails(following(), &peer.url()).await, (Category::Connect, true));
}

#[tokio::test]
async fn a_timeout_before_the_handshake_ends_delivers_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", silent.local_addr().unwrap());
    let forever = Duration::MAX;
    for (connect_timeout, timeout) in [(SHORT, forever), (forever, SHORT)] {
        assert_eq!(fails(Policy { connect_timeout, timeout, ..local() }, &url).await, (Category::Timeout, false));
    }
}

#[tokio::test]
async fn a_timeout_after_sending_may_have_delivered() {
    let failure = send_and_outwait(&*Peer::start(&[""], None).await).await.unwrap_err();
    assert_eq!(failure, Failure { category: Category::Timeout, maybe_delivered: true });
}

#[tokio::test]
async fn a_request_that_may_have_arrived_is_not_sent_again() {
    let peer = Peer::start(&[OK, HANG_UP, OK], None).await;
    let client = Client::new(local()).unwrap();
    client.send(post(&peer.url())).await.unwrap();
    let failure = client.send(post(&peer.url())).await.unwrap_err();
    assert_eq!(failure, Failure { category: Category::Malformed, maybe_delivered: true });
    assert_eq!((peer.requests().len(), peer.connections()), (2, 1));
    client.send(post(&peer.url())).await.unwrap();
}

#[tokio::test]
async fn a_bad_head_is_a_failure() {
    let head = |headers: &str| format!("HTTP/1.1 204 OK\r\n{headers}\r\n");
    let long = |length: usize| head(&format!("a: {}\r\n", "b".repeat(length)));
    for (answer, expected) in [
        ("SSH-2.0-server\r\n".to_owned(), Some(Category::Malformed)),
        (long(65_000), None),
        (long(140_000), Some(Category::TooLarge)),
        (head(&"a: b\r\n".repeat(256)), None),
        (head(&"a: b\r\n".repeat(257)), Some(Category::TooLarge)),
    ] {
        let peer = Peer::start(&[&answer], None).await;
        let expected = expected.map(|category| Failure { category, maybe_delivered: true });
        assert_eq!(send(local(), &peer.url()).await.err(), expected, "{} bytes", answer.len());
    }
}

#[tokio::test]
async fn the_status_stands_when_the_body_is_long_or_breaks_off() {
    for (declared, sent, end, truncated) in
        [(65_536, 65_536, "", false), (65_537, 65_537, "", true), (9, 4, HANG_UP, true)]
    {
        let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {declared}\r\n\r\n{}{end}", "x".repeat(sent));
        let response = send(local(), &Peer::start(&[&answer], None).await.url()).await.unwrap();
        assert_eq!(response.body().len(), sent.min(65_536));
        assert_eq!(response.extensions().get::<Truncated>().is_some(), truncated);
    }
}

#[tokio::test]
async fn the_status_stands_when_the_body_stalls() {
    let peer = Peer::start(&["HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\npart"], None).await;
    let response = send_and_outwait(&peer).await.unwrap();
    assert_eq!((response.body().as_ref(), response.extensions().get()), (&b"part"[..], Some(&Truncated)));
}

#[tokio::test]
async fn a_stream_outlasts_the_timeout_and_says_when_it_is_cut() {
    let open = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nevent\r\n";
    let peer = Peer::start(&[&format!("{open}0\r\n\r\n"), &format!("{open}{HANG_UP}"), open], None).await;
    let client = Client::new(Policy { max_response: 1, ..local() }).unwrap();
    let start = async || {
        let mut body = client.stream(post(&peer.url())).await.unwrap().into_body();
        assert_eq!(body.next().await, Some(Ok(Bytes::from("event"))));
        body
    };
    assert_eq!(start().await.next().await, None);
    assert_eq!(start().await.next().await.unwrap().unwrap_err().category, Category::Malformed);
    let mut body = start().await;
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(3_600), body.next()).await.is_err());
}

#[tokio::test]
async fn redirects_are_followed_only_when_asked_and_never_as_a_get() {
    for (policy, status, expected) in [
        (local(), 307, 307),
        (following(), 303, 303),
        (following(), 301, 200),
        (following(), 302, 200),
        (following(), 307, 200),
        (following(), 308, 200),
    ] {
        let peer = Peer::start(&[&redirect(status, "/next"), OK], None).await;
        assert_eq!(send(policy, &peer.url()).await.unwrap().status(), expected);
        let last = peer.requests().pop().unwrap();
        assert_eq!(last.starts_with("POST /next "), expected == 200);
        assert!(last.contains("Bearer hush") && last.ends_with("payload"));
    }
}

#[tokio::test]
async fn three_redirects_are_the_most() {
    let hop = &*redirect(307, "/next");
    let peer = Peer::start(&[hop, hop, hop, OK, hop], None).await;
    assert_eq!(send(following(), &peer.url()).await.unwrap().status(), 200);
    assert_eq!(fails(following(), &peer.url()).await, (Category::Redirect, true));
    assert_eq!(peer.requests().len(), 8);
}

#[tokio::test]
async fn another_origin_gets_the_body_and_no_secrets() {
    let other = Peer::start(&[OK], None).await;
    let peer = Peer::start(&[&redirect(307, &other.url())], None).await;
    send(following(), &peer.url()).await.unwrap();
    let request = &other.requests()[0];
    assert!(request.contains("content-type: text/plain") && request.ends_with("payload"));
    assert!(request.contains(&format!("host: 127.0.0.1:{}", other.port)) && !request.contains("hush"));
}

#[tokio::test]
async fn a_private_ca_is_trusted_however_it_was_saved() {
    let authority = Authority::generate();
    let messy = format!("\u{feff}{}{}", authority.pem(), Authority::generate().pem()).replace('\n', "\r\n  ");
    for (name, version, pem) in [("localhost", &TLS13, authority.pem()), ("127.0.0.1", &TLS12, messy)] {
        let peer = Peer::start(&[OK], Some(authority.acceptor(name, version, false))).await;
        let response = send(Policy { ca_pem: Some(pem), ..local() }, &format!("https://{name}:{}/", peer.port)).await;
        assert_eq!(response.unwrap().body(), "ok");
    }
}

#[tokio::test]
async fn a_failed_handshake_delivers_nothing() {
    let authority = Authority::generate();
    for (name, mutual, ca_pem) in [
        ("localhost", false, None),
        ("localhost", false, Some(Authority::generate().pem())),
        ("other.example", false, Some(authority.pem())),
        ("localhost", true, Some(authority.pem())),
    ] {
        let peer = Peer::start(&[OK], Some(authority.acceptor(name, &TLS13, mutual))).await;
        let (category, maybe_delivered) =
            fails(Policy { ca_pem, ..local() }, &format!("https://localhost:{}/", peer.port)).await;
        assert_eq!((category, maybe_delivered, peer.requests().len()), (Category::Tls, false, 0), "{name} {mutual}");
    }
}

#[test]
fn a_bad_ca_is_refused_at_once() {
    for (pem, expected) in [
        ("/etc/ca.pem", PolicyError::NoCertificate),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", PolicyError::BadCertificate),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n", PolicyError::BadCertificate),
    ] {
        assert_eq!(Client::new(Policy { ca_pem: Some(pem.into()), ..local() }).unwrap_err(), expected);
    }
}
