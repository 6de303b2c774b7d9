//! In a process of its own, since it lowers that process's limit on open files.

use std::fs::File;
use std::os::fd::AsRawFd;

use hookledger_serving::{ConnectionLimits, Shutdown, bind, serve};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::test]
async fn out_of_descriptors_idle_connections_make_way() {
    let listener = bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut clients = Vec::new();
    for _ in 0..8 {
        clients.push(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap());
    }
    let first_free = File::open("/dev/null").unwrap().as_raw_fd() as u64;
    setrlimit(Resource::Nofile, Rlimit { current: Some(first_free + 4), ..getrlimit(Resource::Nofile) }).unwrap();
    let handler = |_, _| async { http::Response::new(String::new()) };
    tokio::spawn(serve(listener, ConnectionLimits::default(), Shutdown::default(), handler));

    let mut status = [0; 12];
    clients[7].write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    clients[7].read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    assert_eq!(clients[0].read(&mut status).await.unwrap(), 0);
}
