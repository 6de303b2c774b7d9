//! The server on loopback sockets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hookledger_serving::{BodyBudget, BodyError, BodyLimits, ConnectionLimits, Shutdown, bind, serve};
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{pause, resume, sleep};

const MAX_BODY: usize = 2 << 20;
const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const HOLD: &str = "GET /hold HTTP/1.1\r\n\r\n";

struct Handler {
    budget: BodyBudget,
    entered: Semaphore,
    release: Notify,
}

impl Handler {
    async fn handle(self: Arc<Handler>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let (status, body) = match head.uri.path() {
            "/panic" => panic!("asked for"),
            "/early" => (404, Bytes::new()),
            "/huge" => (200, Bytes::from(vec![b'x'; 32 << 20])),
            "/large" => (200, self.budget.read(body, 32 << 20).await.unwrap().0.len().to_string().into()),
            "/hold" => {
                self.entered.add_permits(1);
                self.release.notified().await;
                (200, Bytes::new())
            }
            _ => match self.budget.read(body, MAX_BODY).await {
                Ok((bytes, _)) => (200, bytes),
                Err(BodyError::TooLarge) => (413, Bytes::new()),
                Err(error) => (400, format!("{error:?}").into()),
            },
        };
        Response::builder().status(status).body(Full::new(body)).unwrap()
    }
}

struct Server {
    address: SocketAddr,
    handler: Arc<Handler>,
    shutdown: Shutdown,
    task: JoinHandle<()>,
}

impl Server {
    fn start() -> Server {
        Server::with(ConnectionLimits::default())
    }

    fn with(limits: ConnectionLimits) -> Server {
        let listener = bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (address, shutdown) = (listener.local_addr().unwrap(), Shutdown::default());
        let budget = BodyBudget::new(BodyLimits::default());
        let handler = Arc::new(Handler { budget, entered: Semaphore::new(0), release: Notify::new() });
        let shared = Arc::clone(&handler);
        let handle = move |request, _| Arc::clone(&shared).handle(request);
        Server { address, handler, task: tokio::spawn(serve(listener, limits, shutdown.clone(), handle)), shutdown }
    }

    async fn open(&self, text: &str) -> Client {
        let stream = TcpStream::connect(self.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut client = Client(BufReader::new(stream));
        client.send(text).await;
        client
    }

    async fn hold(&self) -> Client {
        let client = self.open(HOLD).await;
        self.handler.entered.acquire().await.unwrap().forget();
        client
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// The head and the body.
    async fn answer(&mut self) -> (String, String) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "closed with no answer");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body).await.unwrap();
        (head, String::from_utf8(body).unwrap())
    }

    async fn status(&mut self) -> u16 {
        self.answer().await.0[9..12].parse().unwrap()
    }

    async fn ask(&mut self, text: &str) -> u16 {
        self.send(text).await;
        self.status().await
    }

    async fn is_closed_silently(&mut self) -> bool {
        !matches!(self.0.read(&mut [0]).await, Ok(1))
    }
}

fn post(path: &str, declared: usize, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\ncontent-length: {declared}\r\n\r\n{body}")
}

/// Moves the server's clock on. The short steps let it first take in what was sent, and afterwards act.
async fn pass(seconds: u64) {
    pause();
    for step in [0, 0, 0, seconds * 1000, 0, 0] {
        sleep(Duration::from_millis(step + 1)).await;
    }
    resume();
}

#[tokio::test]
async fn bodies_come_whole_however_they_are_framed() {
    let mut client = Server::start().open("").await;
    for length in [0, 1, 10_000, 70_000, MAX_BODY] {
        let body = &"0123456789".repeat(length / 10 + 1)[..length];
        client.send(&post("/", length, body)).await;
        assert!(client.answer().await.1 == body, "{length}");
    }
    client
        .send("POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n1\r\nc\r\n0\r\nx: y\r\n\r\n")
        .await;
    assert_eq!(client.answer().await.1, "abc");
    assert_eq!(client.ask("POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n").await, 100);
    assert_eq!(client.ask("ok").await, 200);
}

#[tokio::test]
async fn twenty_uploads_of_25_megabytes_at_once_all_get_through() {
    let (server, request) = (Server::start(), post("/large", 25_000_000, &"x".repeat(25_000_000)));
    let (request, mut uploads) = (Arc::new(request), tokio::task::JoinSet::new());
    for _ in 0..20 {
        let (mut client, request) = (server.open("").await, Arc::clone(&request));
        uploads.spawn(async move {
            client.send(&request).await;
            client.answer().await.1
        });
    }
    assert_eq!(uploads.join_all().await, ["25000000"; 20]);
    assert_eq!(server.handler.budget.in_use(), 0);
}

#[tokio::test]
async fn a_head_is_bounded_in_bytes_and_lines() {
    let server = Server::start();
    let sized = |bytes: usize| format!("GET / HTTP/1.1\r\na: {}\r\n\r\n", "b".repeat(bytes - 23));
    let lined = |lines: usize| format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(lines));
    for (head, expected) in
        [(sized(65_536), 200), (sized(65_537), 431), (sized(8 << 20), 431), (lined(500), 200), (lined(501), 431)]
    {
        assert_eq!(server.open(&head).await.status().await, expected, "{} bytes", head.len());
    }
}

#[tokio::test]
async fn a_head_has_its_time_from_its_first_byte() {
    let server = Server::start();
    for (earlier, idle) in [(false, 0), (false, 600), (true, 5), (true, 600)] {
        let mut client = server.open("").await;
        if earlier {
            assert_eq!(client.ask(GET).await, 200);
        }
        pass(idle).await;
        client.send("GET / HT").await;
        pass(9).await;
        assert_eq!(client.ask("TP/1.1\r\n\r\n").await, 200);
        client.send("GET / HT").await;
        pass(9).await;
        client.send("T").await;
        pass(2).await;
        assert_eq!(client.ask("P/1.1\r\n\r\n").await, 408);
    }
}

#[tokio::test]
async fn a_slow_head_is_refused_when_it_is_the_first_or_came_with_the_last_request() {
    let server = Server::start();
    let (mut first, mut pipelined) = (server.open("GET /").await, server.open(&format!("{GET}GET /")).await);
    assert_eq!(pipelined.status().await, 200);
    pass(11).await;
    for client in [&mut first, &mut pipelined] {
        assert_eq!(client.ask(" HTTP/1.1\r\n\r\n").await, 408);
        assert!(client.is_closed_silently().await);
    }
}

#[tokio::test]
async fn an_idle_connection_is_kept_long_and_then_closed_silently() {
    let mut client = Server::start().open("").await;
    for (request, expected) in [(post("/", 2, "ok\r\n"), 200), (post("/early", 10_000, &"x".repeat(10_000)), 404)] {
        assert_eq!(client.ask(&request).await, expected);
        client.send("\r\n").await;
        pass(659).await;
    }
    assert_eq!(client.ask(GET).await, 200);
    pass(661).await;
    client.send(GET).await;
    assert!(client.is_closed_silently().await);
}

#[tokio::test]
async fn an_early_answer_reaches_a_client_that_is_still_uploading() {
    let (server, body) = (Server::start(), "x".repeat(16 << 20));
    for (path, expected) in [("/", "413"), ("/early", "404")] {
        let mut client = server.open(&post(path, body.len(), &body)).await;
        let (head, _) = client.answer().await;
        assert!(head.contains(expected) && head.contains("connection: close"), "{head}");
        assert_eq!(client.0.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn lingering_ends_for_a_silent_client_and_for_an_endless_one() {
    for (each_second, seconds) in [(0, 3), (8192, 31)] {
        let mut client = Server::start().open(&post("/early", 1 << 30, "")).await;
        assert_eq!(client.status().await, 404);
        for _ in 1..seconds {
            client.send(&"x".repeat(each_second)).await;
            pass(1).await;
        }
        pass(1).await;
        // A closed socket answers the first write with a reset, which fails the second.
        let _ = client.0.write_all(b"x").await;
        pass(0).await;
        assert!(client.0.write_all(b"x").await.is_err());
    }
}

#[tokio::test]
async fn a_client_that_half_closes_is_answered() {
    let server = Server::start();
    let (mut held, mut cut) = (server.hold().await, server.open(&post("/", 9, "part")).await);
    held.0.shutdown().await.unwrap();
    cut.0.shutdown().await.unwrap();
    assert_eq!(cut.answer().await.1, "Broken");
    pass(3_600).await;
    server.handler.release.notify_waiters();
    assert_eq!(held.status().await, 200);
}

#[tokio::test]
async fn a_client_that_does_not_read_is_dropped() {
    for (seconds, whole) in [(59, true), (130, false)] {
        let mut client = Server::start().open("GET /huge HTTP/1.1\r\nconnection: close\r\n\r\n").await;
        client.0.fill_buf().await.unwrap();
        pass(seconds).await;
        let received = tokio::io::copy_buf(&mut client.0, &mut tokio::io::sink()).await.unwrap_or(0);
        assert_eq!(received > 32 << 20, whole);
    }
}

#[tokio::test]
async fn at_the_limit_the_longest_stalled_makes_way() {
    let server = Server::with(ConnectionLimits { connections: 4, ..ConnectionLimits::default() });
    let mut busy = server.hold().await;
    let mut stalled = Vec::new();
    for text in [&post("/", 9, "part"), "", "GET /"] {
        stalled.push(server.open(text).await);
        pass(1).await;
    }
    let mut newcomers = Vec::new();
    for oldest in &mut stalled {
        newcomers.push(server.hold().await);
        assert!(oldest.is_closed_silently().await);
    }
    // With every connection busy a newcomer waits, and none is dropped.
    let mut waiting = server.open(HOLD).await;
    pass(5).await;
    assert_eq!(server.handler.entered.available_permits(), 0);
    server.handler.release.notify_waiters();
    for client in newcomers.iter_mut().chain([&mut busy]) {
        assert_eq!(client.status().await, 200);
    }
    server.handler.entered.acquire().await.unwrap().forget();
    server.handler.release.notify_waiters();
    assert_eq!(waiting.status().await, 200);
}

#[tokio::test]
async fn past_the_limit_on_buffers_the_longest_stalled_heavy_connection_is_closed() {
    let head_time = Duration::from_secs(3600);
    let server = Server::with(ConnectionLimits { buffer_bytes: 100_000, head_time, ..ConnectionLimits::default() });
    let (long_head, mut clients) = (format!("GET / HTTP/1.1\r\na: {}", "b".repeat(60_000)), Vec::new());
    for text in ["GET / HTTP/1.1", &long_head, &long_head, &long_head] {
        clients.push(server.open(text).await);
        pass(1).await;
    }
    assert!(clients.remove(1).is_closed_silently().await);
    for client in &mut clients {
        assert_eq!(client.ask("\r\n\r\n").await, 200);
    }
}

#[tokio::test]
async fn a_panic_ends_only_its_connection() {
    let server = Server::with(ConnectionLimits { connections: 2, ..ConnectionLimits::default() });
    let mut other = server.hold().await;
    for _ in 0..3 {
        assert!(server.open("GET /panic HTTP/1.1\r\n\r\n").await.is_closed_silently().await);
    }
    server.handler.release.notify_waiters();
    assert_eq!(other.status().await, 200);
}

/// Under which only [`pass`] makes a connection idle for long enough.
fn patient_server() -> Server {
    Server::with(ConnectionLimits { last_idle_time: Duration::from_secs(100), ..ConnectionLimits::default() })
}

#[tokio::test]
async fn at_a_shutdown_each_connection_gets_one_more_answer_unless_it_stays_idle() {
    let server = patient_server();
    let (mut kept, mut idle) = (server.open(GET).await, server.open(GET).await);
    assert_eq!((kept.status().await, idle.status().await), (200, 200));
    let (fresh, mut unused) = (server.open("").await, server.open("").await);
    pass(600).await;
    let (half_head, uploading) = (server.open("GET / HT").await, server.open(&post("/", 4, "ha")).await);
    let mut held = server.hold().await;
    server.shutdown.close();
    pass(1).await;
    for (mut client, rest) in [(kept, GET), (fresh, GET), (half_head, "TP/1.1\r\n\r\n"), (uploading, "lf")] {
        client.send(rest).await;
        let (head, _) = client.answer().await;
        assert!(head.contains("200") && head.contains("connection: close"), "{head}");
        assert!(client.is_closed_silently().await);
    }
    pass(100).await;
    assert!(idle.is_closed_silently().await && unused.is_closed_silently().await);
    assert!(!server.task.is_finished());
    server.handler.release.notify_waiters();
    assert_eq!(held.status().await, 200);
    drop(held);
    server.task.await.unwrap();
}

#[tokio::test]
async fn new_connections_are_served_while_earlier_ones_end() {
    let server = patient_server();
    let mut earlier = server.open(&post("/", 4, "ha")).await;
    assert_eq!(server.open(GET).await.status().await, 200);
    server.shutdown.begin();
    let shutdown = server.shutdown.clone();
    let ended = tokio::spawn(async move { shutdown.earlier_connections_ended().await });
    let _later = server.hold().await;
    assert!(server.open(GET).await.answer().await.0.contains("connection: close"));
    assert!(!ended.is_finished());
    assert_eq!(earlier.ask("lf").await, 200);
    drop(earlier);
    ended.await.unwrap();
}
