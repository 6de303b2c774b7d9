//! `hookledger serve`: from opening the ledger to a drained stop.

mod banner;
mod opening;
mod sockets;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use arc_swap::ArcSwap;
use axum::response::{IntoResponse, Response};
use hookledger_actors::configuration::token_hash;
use hookledger_actors::keys::Keeper;
use hookledger_actors::people::SETUP_LINK_TIME;
use hookledger_actors::{Error, Gateway, SYSTEM, clock};
use hookledger_schemas::{Digest, Span};
use hookledger_serving::{BodyBudget, BodyLimits};
use hookledger_store::Store;
use http::Method;
use sd_notify::NotifyState;
use secrecy::ExposeSecret;
use sockets::{Listening, Sockets};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, ConfigArgument, Site};
use crate::folders::{self, Folders, Opened};
use crate::problem::Problem;
use crate::{auth, telemetry};

/// A request that comes during the start waits for it this long, and then gets a 503.
const START_WAIT: Duration = Duration::from_secs(8);
/// A webhook waits on while the start makes headway, but not until its signed time, good for five minutes, is stale.
const WEBHOOK_START_WAIT: Duration = Duration::from_secs(4 * 60);
/// How long a stop waits for the connections that were open when it began. New ones are served meanwhile.
const REQUEST_DRAIN: Duration = Duration::from_secs(10);
/// How long it then waits for those new ones. Nobody accepts meanwhile, and GitHub gives up after ten seconds.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigArgument,
    #[command(flatten)]
    folders: Folders,
    /// The address for webhooks
    #[arg(long, env = "HOOKLEDGER_INGRESS", default_value = "0.0.0.0:8080", value_name = "ADDR", value_parser = address)]
    ingress: SocketAddr,
    /// The address for the API and the metrics
    #[arg(long, env = "HOOKLEDGER_ADMIN", default_value = "127.0.0.1:8081", value_name = "ADDR", value_parser = address)]
    admin: SocketAddr,
    /// Where other nodes reach this one's API [default: by --admin, and the host's name]
    #[arg(long, env = "HOOKLEDGER_NODE_URL", value_name = "URL", value_parser = node_url)]
    node_url: Option<String>,
    /// How long after SIGTERM webhooks are still taken while /readyz fails
    #[arg(long, env = "HOOKLEDGER_DRAIN_DELAY", default_value = "1s", value_name = "TIME")]
    drain_delay: Span,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("expected a host and a port, such as 127.0.0.1:8080")
}

fn node_url(text: &str) -> anyhow::Result<String> {
    hookledger_outbound::check_url(text, true)?;
    Ok(text.trim().trim_end_matches('/').to_owned())
}

/// What both listeners share.
pub struct Node {
    gateway: OnceLock<Arc<Gateway>>,
    started: CancellationToken,
    /// Whether the start is waiting for a database.
    is_store_away: AtomicBool,
    /// Cancelled when a stop has been asked for. Streams and long polls end then.
    pub stopping: CancellationToken,
    pub site: ArcSwap<Site>,
    pub bodies: BodyBudget,
    pub keeper: Arc<Keeper>,
    /// Set before the gateway is.
    pub admin_token: OnceLock<Digest>,
    pub flows: auth::Limits,
    ingress: SocketAddr,
    admin: SocketAddr,
}

impl Node {
    pub async fn gateway(&self) -> Result<&Arc<Gateway>, Problem> {
        if self.gateway.get().is_none() {
            drop(timeout(START_WAIT, self.started.cancelled()).await);
        }
        self.gateway.get().ok_or_else(|| Problem::unavailable("the gateway is starting"))
    }

    /// GitHub never retries, so its webhook is better stored late, after it has hung up, than refused.
    pub async fn gateway_for_webhook(&self) -> Result<&Arc<Gateway>, Problem> {
        if let Some(gateway) = self.gateway.get() {
            return Ok(gateway);
        }
        let began = Instant::now();
        loop {
            let gateway = self.gateway().await;
            if gateway.is_ok() || self.is_store_away.load(Ordering::Relaxed) || began.elapsed() >= WEBHOOK_START_WAIT {
                return gateway;
            }
        }
    }

    pub fn started_gateway(&self) -> Option<&Arc<Gateway>> {
        self.gateway.get()
    }

    pub fn is_ready(&self) -> bool {
        self.gateway.get().is_some() && !self.stopping.is_cancelled()
    }

    /// Answers `/healthz` and `/readyz`.
    pub fn probe<B>(&self, request: &http::Request<B>) -> Option<Response> {
        let is_good = match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/healthz") => true,
            (&Method::GET | &Method::HEAD, "/readyz") => self.is_ready(),
            _ => return None,
        };
        Some(if is_good {
            "ok\n".into_response()
        } else {
            Problem::unavailable("starting or stopping").into_response()
        })
    }

    pub fn admin_url(&self) -> String {
        self.site.load().admin_url.clone().unwrap_or_else(|| local_url(self.admin))
    }

    /// Where a sender is to post this source's webhooks.
    pub fn webhook_url(&self, source: &str) -> String {
        let base = self.site.load().public_url.clone().unwrap_or_else(|| local_url(self.ingress));
        format!("{base}/webhook/{source}")
    }
}

fn local_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    // Before anything slow, since SIGHUP would otherwise end the process. The other two may: nothing needs draining yet.
    let hang_up = signal(SignalKind::hangup())?;
    telemetry::start_logs()?;
    let config = options.config.load()?;
    let sockets = Sockets::take_or_bind(options.ingress, options.admin)?;
    let traces = telemetry::start_traces()?;

    let node = Arc::new(Node {
        gateway: OnceLock::new(),
        started: CancellationToken::new(),
        is_store_away: AtomicBool::new(false),
        stopping: CancellationToken::new(),
        site: ArcSwap::default(),
        bodies: BodyBudget::new(BodyLimits::default()),
        keeper: options.folders.keeper(),
        admin_token: OnceLock::new(),
        flows: auth::Limits::default(),
        ingress: sockets.ingress.local_addr()?,
        admin: sockets.admin.local_addr()?,
    });
    let listening = sockets.listen(&node);

    let (Opened { store, torn_tails, lock: _lock, .. }, ledger) =
        opening::open_when_there(&node, &listening, &options.folders, &config).await?;
    let admin_token = token_hash(folders::admin_token(&options.folders.keys)?.expose_secret());
    node.admin_token.get_or_init(|| admin_token);
    options.folders.claim_keys(ledger.identity.ledger);
    let is_first_start = ledger.projections.head() == 1;
    let gateway = Gateway::start(ledger).await?;
    options.folders.publish_checkpoint_key(gateway.checkpoint_key());
    node.keeper.tend(&gateway).await?;
    introduce(&gateway, options.node_url.clone(), node.admin);
    gateway.record_torn_tails(torn_tails).await?;
    take_up(&node, &gateway, config).await?;
    let mut signals =
        Signals { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())?, hang_up };
    gateway.check_queue_sources().map_err(anyhow::Error::msg)?;
    gateway.start_sending().await?;
    let setup = match is_first_start {
        true => Some(gateway.invite(None, None, clock::now() + SETUP_LINK_TIME, SYSTEM).await?.token),
        false => None,
    };
    banner::announce(&node, &gateway, &options.folders, setup);
    node.gateway.get_or_init(|| gateway.clone());
    node.started.cancel();
    listening.accept();
    tell_systemd(NotifyState::Ready);

    // With its journal gone there is nothing to drain into, and a start after a crash is as quick as any.
    let delay = until_stop(&node, &gateway, &store, &options, &mut signals).await?;
    let stopped = async {
        stop(&node, &gateway, listening, delay).await;
        traces.map(|traces| traces.shutdown());
        anyhow::Ok(store.close()?)
    };
    tokio::select! {
        stopped = stopped => stopped,
        _ = signals.interrupt.recv() => Err(anyhow!("interrupted before the stop was complete")),
    }
}

/// Whatever may take long is waited for while webhooks are still taken, so that the next process is needed only briefly.
async fn stop(node: &Node, gateway: &Arc<Gateway>, listening: Listening, delay: Duration) {
    tracing::info!("stopping");
    tell_systemd(NotifyState::Stopping);
    listening.shutdown.begin();
    node.stopping.cancel();
    tokio::time::sleep(delay).await;
    let _ = tokio::join!(timeout(REQUEST_DRAIN, listening.shutdown.earlier_connections_ended()), gateway.drain());
    drop(timeout(LAST_REQUESTS, listening.close()).await);
    if let Err(error) = gateway.stop().await {
        tracing::warn!(%error, "the next start will fold the log's end again");
    }
}

/// Does nothing unless `NOTIFY_SOCKET` is set.
fn tell_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify the service manager");
    }
}

fn introduce(gateway: &Gateway, node_url: Option<String>, admin: SocketAddr) {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let by_address = || match admin.ip().is_unspecified() {
        true => format!("http://{host}:{}", admin.port()),
        false => format!("http://{admin}"),
    };
    gateway
        .cluster
        .present(|own| (own.url, own.host) = (Some(node_url.unwrap_or_else(by_address)), host.as_str().into()));
}

/// Puts a configuration in force, whole or not at all.
async fn take_up(node: &Node, gateway: &Arc<Gateway>, config: Config) -> anyhow::Result<()> {
    let environment = &gateway.ledger.identity.environment;
    ensure!(*environment == *config.environment, "this ledger was made for the environment {environment:?}");
    gateway.declare(config.declared, config.retention).await.map_err(|error| match error {
        Error::Declined(declined) => config.places.explain(&declined),
        other => other.into(),
    })?;
    gateway.schedule_checkpoints(config.checkpoints);
    node.site.store(Arc::new(config.site));
    gateway.use_github(config.github);
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for ((kind, tenant, id), _) in gateway.registry().file_objects().into_iter().filter(|(_, has_left)| *has_left) {
        let (kind, tenant, id) = (kind.word(), tenant.map(|tenant| tenant.as_str()), id.as_str());
        tracing::warn!(
            kind,
            tenant,
            id,
            "no longer in the file: disabled, and its work held, until it comes back or is deleted"
        );
    }
    Ok(())
}

/// Returns how long webhooks are still to be taken.
async fn until_stop(
    node: &Node,
    gateway: &Arc<Gateway>,
    store: &Arc<dyn Store>,
    options: &Options,
    signals: &mut Signals,
) -> anyhow::Result<Duration> {
    let store = store.clone();
    let mut scrub = tokio::task::spawn_blocking(move || store.scrub());
    let mut is_scrubbing = true;
    let mut keeping = std::pin::pin!(node.keeper.clone().run(gateway.clone()));
    loop {
        tokio::select! {
            _ = signals.terminate.recv() => return Ok(options.drain_delay.duration()),
            _ = signals.interrupt.recv() => return Ok(Duration::ZERO),
            () = gateway.given_up() => return Err(anyhow!("the gateway cannot go on: an actor that it needs is past its restart budget, or the error before this says why")),
            error = &mut keeping => return Err(error.into()),
            scrubbed = &mut scrub, if is_scrubbing => {
                is_scrubbing = false;
                if let Err(error) = scrubbed? {
                    // Stopping now would lose new webhooks and mend no old one.
                    tracing::error!(%error, "older events are damaged");
                    gateway.metrics.log_damaged.set(1);
                }
            }
            _ = signals.hang_up.recv() => match async { take_up(node, gateway, options.config.load()?).await }.await {
                Ok(()) => tracing::info!("the configuration has been read again"),
                Err(error) => tracing::error!(error = format!("{error:#}"), "the running configuration stays in force"),
            },
        }
    }
}
