//! The limits that a caller may set, with their defaults.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimits {
    /// The request line and headers together. Past it, 431.
    pub head_bytes: usize,
    /// From a head's first byte to its last. Past it, 408.
    pub head_time: Duration,
    pub idle_time: Duration,
    /// The same once a shutdown has begun. Closing a connection that is in use would lose the request on its way.
    pub last_idle_time: Duration,
    /// How long a client may take none of an answer that is waiting for it.
    pub write_time: Duration,
    /// How long the rest of an upload is read and discarded, so that an early answer is not lost to a reset.
    pub linger_time: Duration,
    /// Past it, the connection that has been idle or stalled the longest makes way.
    pub connections: usize,
    /// For long heads and large reads on all connections together. Past it, the longest stalled of those are closed,
    /// and past twice as much any with a long head.
    pub buffer_bytes: usize,
}

impl Default for ConnectionLimits {
    fn default() -> ConnectionLimits {
        ConnectionLimits {
            head_bytes: 64 * 1024,
            head_time: Duration::from_secs(10),
            // Load balancers keep an idle connection for up to 10 minutes, and must be the ones to close it.
            idle_time: Duration::from_secs(11 * 60),
            last_idle_time: Duration::from_secs(2),
            write_time: Duration::from_secs(60),
            linger_time: Duration::from_secs(30),
            connections: 10_000,
            buffer_bytes: 32 * 1024 * 1024,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BodyLimits {
    /// For all bodies together. Five eighths are for large ones: those above 1/256 of it.
    pub memory: usize,
    /// How long a client may take over a body. Time spent waiting for room is not counted.
    pub body_time: Duration,
    /// How long a body waits for room. While others are getting through, the wait is renewed, up to `body_time`.
    pub room_wait: Duration,
    /// How long an upload may fall behind the pace that `body_time` demands while another waits for its room.
    pub stall_time: Duration,
}

impl Default for BodyLimits {
    fn default() -> BodyLimits {
        BodyLimits {
            memory: 256 * 1024 * 1024,
            body_time: Duration::from_secs(60),
            room_wait: Duration::from_secs(8),
            stall_time: Duration::from_secs(2),
        }
    }
}
