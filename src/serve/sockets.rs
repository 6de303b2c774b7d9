//! The two listening sockets: inherited from a service manager, or bound here.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use hookledger_serving::{ConnectionLimits, Shutdown};
use listenfd::ListenFd;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Node;
use crate::{api, ingress};

/// macOS calls its hard limit infinite, and may refuse more than this, its OPEN_MAX.
const DESCRIPTORS_IF_UNLIMITED: u64 = 10_240;
const ADMIN_CONNECTIONS: usize = 2000;
/// In the order in which they are passed when they have no names of their own.
const ROLES: [&str; 2] = ["ingress", "admin"];

pub struct Sockets {
    pub ingress: TcpListener,
    pub admin: TcpListener,
    is_inherited: bool,
}

pub struct Listening {
    pub shutdown: Shutdown,
    /// Whether another process holds the sockets too, so that connections queue there while nobody accepts.
    pub is_inherited: bool,
    accepting: CancellationToken,
    task: JoinHandle<()>,
}

impl Sockets {
    pub fn take_or_bind(ingress: SocketAddr, admin: SocketAddr) -> anyhow::Result<Self> {
        let mut inherited = ListenFd::from_env();
        let roles = roles(inherited.len(), &std::env::var("LISTEN_FDNAMES").unwrap_or_default())?;
        let mut socket = |role: &str, address| {
            let Some(index) = roles.iter().position(|own| *own == role) else {
                let bound = hookledger_serving::bind(address);
                return bound.with_context(|| format!("cannot listen on {address} (--{role})"));
            };
            let taken = inherited.take_tcp_listener(index).and_then(|listener| {
                let listener = listener.expect("each is taken once");
                listener.set_nonblocking(true)?;
                TcpListener::from_std(listener)
            });
            taken.with_context(|| format!("cannot use the inherited {role} socket"))
        };
        let (ingress, admin) = (socket("ingress", ingress)?, socket("admin", admin)?);
        Ok(Self { ingress, admin, is_inherited: !roles.is_empty() })
    }

    /// Inherited sockets wait for [`Listening::accept`]: a start that fails then leaves their queues to the next.
    pub fn listen(self, node: &Arc<Node>) -> Listening {
        // The store, the projections and the targets need descriptors too.
        let most = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: most.or(Some(DESCRIPTORS_IF_UNLIMITED)), maximum: most });
        let (shutdown, accepting, is_inherited) = (Shutdown::default(), CancellationToken::new(), self.is_inherited);
        if !is_inherited {
            accepting.cancel();
        }
        let task = tokio::spawn(self.serve(node.clone(), accepting.clone(), shutdown.clone()));
        Listening { shutdown, is_inherited, accepting, task }
    }

    async fn serve(self, node: Arc<Node>, accepting: CancellationToken, shutdown: Shutdown) {
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let limits = |connections: usize, share: usize| ConnectionLimits {
            connections: connections.min(descriptors / share),
            ..Default::default()
        };
        let api = api::Service::new(node.clone());
        let webhooks = move |request, peer| ingress::handle(node.clone(), request, peer);
        let queries = move |request, peer| api.clone().handle(request, peer);
        accepting.cancelled().await;
        let ingress_limits = limits(ConnectionLimits::default().connections, 2);
        tokio::join!(
            hookledger_serving::serve(self.ingress, ingress_limits, shutdown.clone(), webhooks),
            hookledger_serving::serve(self.admin, limits(ADMIN_CONNECTIONS, 8), shutdown, queries),
        );
    }
}

impl Listening {
    pub fn accept(&self) {
        self.accepting.cancel();
    }

    /// Accepts no more, and returns once the last connection has ended.
    pub async fn close(self) {
        self.shutdown.close();
        drop(self.task.await);
    }
}

/// What each inherited socket is for. systemd keeps the order within one unit, whose sockets share a name, but not
/// between units, and a guess could put the API on the public address.
fn roles(count: usize, names: &str) -> anyhow::Result<Vec<&'static str>> {
    let given: Vec<_> = names.split(':').take(count).collect();
    let mut roles: Vec<_> = given.iter().filter_map(|name| ROLES.into_iter().find(|role| role == name)).collect();
    if roles.is_empty() && given.windows(2).all(|pair| pair[0] == pair[1]) {
        roles.extend(ROLES.into_iter().take(count));
    }
    ensure!(
        roles.len() == count && count <= ROLES.len() && roles.windows(2).all(|pair| pair[0] != pair[1]),
        "cannot tell what the {count} inherited sockets ({names}) are for: pass the ingress and then the admin socket \
         from one unit, or name them `ingress` and `admin` with FileDescriptorName"
    );
    Ok(roles)
}

#[cfg(test)]
mod tests {
    use super::roles;

    #[test]
    fn sockets_go_by_name_or_by_their_order_in_one_unit() {
        let (both, reversed) = (["ingress", "admin"], ["admin", "ingress"]);
        for (names, expected) in [
            ("left:over", &[][..]),
            ("", &both),
            ("hookledger.socket:hookledger.socket", &both),
            ("admin:ingress", &reversed),
            ("hookledger.socket", &["ingress"]),
            ("admin", &["admin"]),
        ] {
            assert_eq!(roles(expected.len(), names).unwrap(), expected, "{names}");
        }
        for (count, names) in [(2, "a.socket:b.socket"), (2, "ingress:ingress"), (2, "admin:other"), (3, "")] {
            assert!(roles(count, names).is_err(), "{names}");
        }
    }
}
