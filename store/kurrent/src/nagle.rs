//! Turns Nagle's algorithm off on the client's sockets.
//!
//! `kurrentdb` 1.2 leaves it on and writes a call's headers and body apart, so every call waits 40 ms for a delayed
//! acknowledgement. It gives no access to its sockets and opens new ones unseen, so they are looked for among this
//! process's own whenever a call has been that slow. Its next release sets the option, and then this file can go.

use std::time::{Duration, Instant};

use eventstore::{Client, operations};
use nix::sys::socket::{SockaddrStorage, getpeername, setsockopt, sockopt};
use parking_lot::Mutex;

const STALL: Duration = Duration::from_millis(30);
const SEARCH_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Nagle {
    searched: Mutex<Option<Instant>>,
}

impl Nagle {
    pub async fn watch<T>(&self, client: &Client, call: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = call.await;
        if began.elapsed() >= STALL
            && self.may_search()
            && let Ok(server) = operations::Client::from(client.clone()).current_selected_node().await
        {
            tokio::task::spawn_blocking(move || turn_off_towards(server.port));
        }
        outcome
    }

    fn may_search(&self) -> bool {
        let mut searched = self.searched.lock();
        searched.is_none_or(|at| at.elapsed() >= SEARCH_PAUSE).then(|| *searched = Some(Instant::now())).is_some()
    }
}

fn turn_off_towards(port: u32) {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for descriptor in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        let Ok(peer) = getpeername::<SockaddrStorage>(descriptor) else { continue };
        let peer_port = peer.as_sockaddr_in().map(|v4| v4.port()).or(peer.as_sockaddr_in6().map(|v6| v6.port()));
        if peer_port.map(u32::from) == Some(port) {
            // It may have been closed since.
            let _ = setsockopt(descriptor, sockopt::TcpNoDelay, &true);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn only_sockets_to_the_servers_port_are_changed() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let sockets = listeners.each_ref().map(|listener| TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        super::turn_off_towards(listeners[0].local_addr().unwrap().port().into());
        assert_eq!(sockets.map(|socket| socket.nodelay().unwrap()), [true, false]);
    }
}
