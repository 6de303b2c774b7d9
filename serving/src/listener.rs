//! Accepts connections, keeps their number within its limit, and sees them out at shutdown.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use crate::activity::Activity;
use crate::connection::{self, BoxError};
use crate::scale::{Scale, Weight};
use crate::socket::Socket;
use crate::{ConnectionLimits, Shutdown};

/// The kernel cuts this to its own maximum.
const BACKLOG: u32 = 65_535;
/// A connection that has waited less than this is only between two packets, and is never dropped for another.
const SHORTEST_STALL: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Must be called within a tokio runtime.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Runs HTTP/1 on the listener until `shutdown` is closed and the last connection has ended. Dropping the future closes
/// every connection.
///
/// A client that has hung up looks like one that has half-closed until something is written to it. So a response with
/// no end of its own must send something now and then, and must end when the shutdown begins.
pub async fn serve<H, F, B>(listener: TcpListener, limits: ConnectionLimits, shutdown: Shutdown, handler: H)
where
    H: Fn(Request<Incoming>, SocketAddr) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let (mut open, mut has_begun) = (Connections::default(), false);
    let (scale, mut next_shedding) = (Scale::new(limits.buffer_bytes), Instant::now());
    loop {
        let too_heavy = async {
            scale.exceeded().await;
            sleep_until(next_shedding).await;
        };
        let (stream, peer) = tokio::select! {
            biased;
            () = shutdown.begun.cancelled(), if !has_begun => {
                has_begun = true;
                open.activities.values().for_each(Activity::shut_down);
                continue;
            }
            () = shutdown.closed.cancelled(), if has_begun => break,
            () = too_heavy => {
                open.shed(scale.excess());
                next_shedding = Instant::now() + RETRY_PAUSE;
                continue;
            }
            accepted = open.accept(&listener) => accepted,
        };
        // No other process can take it now, so at the close it is served past the limit.
        shutdown.closed.run_until_cancelled(open.make_room(limits.connections)).await;
        // This fails only on a connection that is already broken, which its first read will find.
        let _ = stream.set_nodelay(true);
        let activity = Activity::new(Weight::on(&scale));
        let served = connection::run(Socket { stream, activity: activity.clone() }, peer, limits, handler.clone());
        let task = if has_begun {
            activity.shut_down();
            open.tasks.spawn(served)
        } else {
            open.tasks.spawn(shutdown.earlier.track_future(served))
        };
        open.activities.insert(task.id(), activity);
    }
    drop(listener);
    while open.reap().await.is_some() {}
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    activities: HashMap<Id, Activity>,
    /// The longest stalled last. Kept between evictions, so that a flood does not cost a search for each connection.
    stalled: Vec<(Instant, Id)>,
    warned: Option<Instant>,
}

impl Connections {
    async fn accept(&mut self, listener: &TcpListener) -> (TcpStream, SocketAddr) {
        loop {
            tokio::select! {
                biased;
                Some(()) = self.reap() => {}
                accepted = listener.accept() => match accepted {
                    Ok(accepted) => return accepted,
                    Err(error) => self.recover(error).await,
                },
            }
        }
    }

    async fn make_room(&mut self, limit: usize) {
        while self.activities.len() >= limit.max(1) {
            self.warn("the limit on connections is reached");
            self.make_way().await;
        }
    }

    /// Forgets the next connection to end, whether by a panic or not. `None` when there is none open.
    async fn reap(&mut self) -> Option<()> {
        let id = self.tasks.join_next_with_id().await?.map_or_else(|panic| panic.id(), |(id, ())| id);
        self.activities.remove(&id);
        Some(())
    }

    async fn recover(&mut self, error: io::Error) {
        if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) {
            return;
        }
        self.warn(&error.to_string());
        match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => self.make_way().await,
            _ => sleep(RETRY_PAUSE).await,
        }
    }

    /// Evicts the longest stalled connection, if any is, and waits a moment for one to end.
    async fn make_way(&mut self) {
        if !self.evict_known() {
            self.stalled = self.find_stalled();
            self.evict_known();
        }
        tokio::select! {
            Some(()) = self.reap() => {}
            () = sleep(RETRY_PAUSE) => {}
        }
    }

    /// The longest stalled last.
    fn find_stalled(&self) -> Vec<(Instant, Id)> {
        let stalls = self.activities.iter().filter_map(|(&id, activity)| Some((activity.stalled_since()?, id)));
        let now = Instant::now();
        let mut stalled: Vec<_> = stalls.filter(|&(since, _)| now - since >= SHORTEST_STALL).collect();
        stalled.sort_unstable_by_key(|&(since, _)| std::cmp::Reverse(since));
        stalled
    }

    /// Evicts stalled connections that hold `excess` between them.
    fn shed(&mut self, mut excess: usize) {
        self.warn("the limit on connections' buffers is reached");
        let mut stalled = self.find_stalled();
        while let Some((since, id)) = stalled.pop().filter(|_| excess > 0) {
            let (activity, weight) = (&self.activities[&id], self.activities[&id].weight());
            if weight > 0 {
                activity.evict(since);
                excess = excess.saturating_sub(weight);
            }
        }
    }

    fn evict_known(&mut self) -> bool {
        while let Some((since, id)) = self.stalled.pop() {
            if let Some(activity) = self.activities.get(&id).filter(|found| found.stalled_since() == Some(since)) {
                activity.evict(since);
                return true;
            }
        }
        false
    }

    fn warn(&mut self, cause: &str) {
        if self.warned.is_none_or(|warned| warned.elapsed() >= WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            tracing::warn!(
                cause,
                open = self.activities.len(),
                "stalled connections are closed, and new ones may have to wait"
            );
        }
    }
}
