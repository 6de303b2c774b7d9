//! A shutdown in two steps, so that clients leave their connections before anybody stops accepting.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Several listeners may share one.
#[derive(Clone, Default)]
pub struct Shutdown {
    pub(crate) begun: CancellationToken,
    pub(crate) closed: CancellationToken,
    pub(crate) earlier: TaskTracker,
}

impl Shutdown {
    /// From now on each answer ends its connection, and idle ones are soon closed. New ones are still accepted.
    pub fn begin(&self) {
        self.begun.cancel();
        self.earlier.close();
    }

    /// Resolves once the connections from before [`Self::begin`] have ended.
    pub async fn earlier_connections_ended(&self) {
        self.earlier.wait().await;
    }

    /// Accepts no more. What waits in a socket's queue stays there for whoever else holds the socket.
    pub fn close(&self) {
        self.begin();
        self.closed.cancel();
    }
}
