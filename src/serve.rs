//! `hookledger serve`: from opening the ledger to a drained stop.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwap;
use axum::response::{IntoResponse, Response};
use hookledger_actors::clock;
use hookledger_actors::configuration::{Hidden, token_hash};
use hookledger_actors::keys::Keeper;
use hookledger_actors::people::SETUP_LINK_TIME;
use hookledger_actors::{Error, Gateway, Ledger, OpenError, SYSTEM};
use hookledger_schemas::event::{Data, TornTailSetAside};
use hookledger_schemas::{Digest, Span};
use hookledger_serving::{BodyBudget, BodyLimits, ConnectionLimits};
use hookledger_store::{AppendError, SealError, Store, StoreError};
use http::Method;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::{Config, ConfigArgument, Site};
use crate::folders::{self, Folders, Opened};
use crate::problem::Problem;
use crate::{api, auth, ingress, telemetry};

/// A request that comes during the start waits for it this long: GitHub allows ten seconds and never retries.
const START_WAIT: Duration = Duration::from_secs(8);
/// How long a stop waits for requests in progress.
const REQUEST_DRAIN: Duration = Duration::from_secs(10);
const STORE_RETRY: Duration = Duration::from_secs(1);
const ADMIN_CONNECTIONS: usize = 2000;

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
            drop(tokio::time::timeout(START_WAIT, self.started.cancelled()).await);
        }
        self.gateway.get().ok_or_else(|| Problem::unavailable("the gateway is starting"))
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
    let traces = telemetry::start_traces()?;

    let bind = |address, name| {
        hookledger_serving::bind(address).with_context(|| format!("cannot listen on {address} (--{name})"))
    };
    let (public, admin) = (bind(options.ingress, "ingress")?, bind(options.admin, "admin")?);
    let (admin_address, closed) = (admin.local_addr()?, CancellationToken::new());
    let node = Arc::new(Node {
        gateway: OnceLock::new(),
        started: CancellationToken::new(),
        stopping: CancellationToken::new(),
        site: ArcSwap::default(),
        bodies: BodyBudget::new(BodyLimits::default()),
        keeper: options.folders.keeper(),
        admin_token: OnceLock::new(),
        flows: auth::Limits::default(),
        ingress: public.local_addr()?,
        admin: admin_address,
    });
    let listeners = tokio::spawn(listen(node.clone(), public, admin, closed.clone()));

    let (Opened { store, torn_tail, lock: _lock, .. }, ledger) = open_when_there(&options.folders, &config).await?;
    let admin_token = token_hash(folders::admin_token(&options.folders.keys)?.expose_secret());
    node.admin_token.get_or_init(|| admin_token);
    options.folders.claim_keys(ledger.identity.ledger);
    let is_first_start = ledger.projections.head() == 1;
    let gateway = Gateway::start(ledger).await?;
    options.folders.publish_checkpoint_key(gateway.checkpoint_key());
    node.keeper.tend(&gateway).await?;
    introduce(&gateway, options.node_url.clone(), admin_address);
    if let Some(tail) = torn_tail {
        let file = tail.name();
        gateway.record(None, Data::TornTailSetAside(TornTailSetAside { bytes: tail.bytes, file }), SYSTEM).await?;
    }
    take_up(&node, &gateway, config).await?;
    let mut signals =
        Signals { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())?, hang_up };
    gateway.check_queue_sources().map_err(anyhow::Error::msg)?;
    gateway.start_sending().await?;
    let setup = match is_first_start {
        true => Some(gateway.invite(None, None, clock::now() + SETUP_LINK_TIME, SYSTEM).await?.token),
        false => None,
    };
    announce(&node, &gateway, &options.folders, setup);
    node.gateway.get_or_init(|| gateway.clone());
    node.started.cancel();

    let ended = until_stop(&node, &gateway, &store, &options, &mut signals).await;
    tracing::info!("stopping");
    node.stopping.cancel();
    tokio::time::sleep(ended.as_ref().map_or(Duration::ZERO, |delay| *delay)).await;
    closed.cancel();
    let drained = async {
        drop(tokio::time::timeout(REQUEST_DRAIN, listeners).await);
        if let Err(error) = gateway.stop().await {
            tracing::warn!(%error, "the next start will fold the log's end again");
        }
        traces.map(|traces| traces.shutdown());
        anyhow::Ok(store.close()?)
    };
    match ended {
        // With its journal gone there is nothing to drain into, and a start after a crash is as quick as any.
        Err(error) => Err(error),
        Ok(_) => tokio::select! {
            drained = drained => drained,
            _ = signals.interrupt.recv() => Err(anyhow!("interrupted before the stop was complete")),
        },
    }
}

/// A database that is away is waited for, with the probes answering and webhooks getting a 503.
async fn open_when_there(folders: &Folders, config: &Config) -> anyhow::Result<(Opened, Ledger)> {
    let open = || {
        let (opened, environment) = (folders.open()?, Some(config.environment.as_str()));
        let (store, keyring) = (opened.store.clone(), opened.keyring.clone());
        let ledger = Ledger::open(store, keyring, &folders.projections(), environment, &mut |_| {});
        // Whatever the failure was called, it is the store's if that has gone away meanwhile.
        ledger.is_err().then(|| opened.store.head()).transpose()?;
        anyhow::Ok((opened, ledger?))
    };
    let is_passing = |error: &anyhow::Error| match error.downcast_ref() {
        Some(OpenError::Store(error) | OpenError::Keys(SealError::Store(error))) => {
            matches!(error, StoreError::Unavailable(_))
        }
        Some(OpenError::Create(AppendError::Unknown(_))) => true,
        _ => matches!(error.downcast_ref(), Some(StoreError::Unavailable(_))),
    };
    for attempt in 1_u64.. {
        match open() {
            Err(error) if is_passing(&error) && !folders.is_embedded() => {
                if attempt.is_power_of_two() {
                    tracing::error!(error = format!("{error:#}"), attempt, "waiting for the store");
                }
                tokio::time::sleep(STORE_RETRY).await;
            }
            opened => return opened,
        }
    }
    unreachable!("the attempts do not run out")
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

async fn listen(node: Arc<Node>, public: TcpListener, admin: TcpListener, closed: CancellationToken) {
    // The store, the projections and the targets need descriptors too.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let limits = |connections: usize, share: usize| ConnectionLimits {
        connections: connections.min(descriptors / share),
        ..Default::default()
    };
    let (public_limits, admin_limits) =
        (limits(ConnectionLimits::default().connections, 2), limits(ADMIN_CONNECTIONS, 8));
    let api = api::Service::new(node.clone());
    tokio::join!(
        hookledger_serving::serve(public, public_limits, closed.clone(), move |request, peer| ingress::handle(
            node.clone(),
            request,
            peer
        )),
        hookledger_serving::serve(admin, admin_limits, closed, move |request, _| api.clone().handle(request)),
    );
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

fn announce(node: &Node, gateway: &Gateway, folders: &Folders, setup: Option<Hidden>) {
    const LISTED_SOURCES: usize = 10;
    let (identity, registry) = (&gateway.ledger.identity, gateway.registry());
    let whole = |path: &std::path::Path| std::path::absolute(path).unwrap_or(path.into()).display().to_string();
    let api = node.admin_url();
    let mut lines = vec![
        format!("hookledger {} is ready", env!("CARGO_PKG_VERSION")),
        format!("  ledger    {} ({})", identity.ledger, identity.environment),
        format!("  data      {}", whole(&folders.data)),
        format!("  keys      {}", whole(&folders.keys)),
        "  back up   with `hookledger backup`, and apart from that the keys: no payload opens without them".into(),
        format!("  API       {api} (token in {})", folders::admin_token_place(&folders.keys)),
    ];
    lines.extend(
        setup.map(|token| format!("  set up    {api}/auth/setup?token={} (once, within an hour)", token.expose())),
    );
    let receiving = registry.sources.iter().filter(|(_, source)| registry.is_receiving(source));
    let (queues, open): (Vec<_>, Vec<_>) = receiving.partition(|(_, source)| source.settings.broker().is_some());
    lines.extend(queues.iter().map(|(id, source)| {
        let warning = source.settings.warning().map(|warning| format!(": {warning}")).unwrap_or_default();
        format!("  queue     {id} ({}){warning}", source.settings.provider)
    }));
    let listed = open.iter().take(LISTED_SOURCES);
    lines.extend(
        listed.map(|(id, source)| format!("  webhook   {} ({})", node.webhook_url(id), source.settings.provider)),
    );
    match open.len() {
        0 if queues.is_empty() => lines.push(format!(
            "  webhook   {}: no source yet; set GITHUB_WEBHOOK_SECRET, or run `hookledger init`",
            node.webhook_url("{source}")
        )),
        count if count > LISTED_SOURCES => lines.push(format!("  webhook   and {} more", count - LISTED_SOURCES)),
        _ => {}
    }
    if registry.is_paused {
        const PAUSED: &str = "sending and retention wait, after a restore or a repair, until `hookledger resume`";
        lines.push(format!("  PAUSED    {PAUSED}"));
        tracing::warn!("{PAUSED}");
    }
    // A closed standard output is no reason to drop webhooks.
    drop(std::io::Write::write_all(&mut std::io::stdout(), (lines.join("\n") + "\n").as_bytes()));
    tracing::info!(ledger = %identity.ledger, ingress = %node.ingress, admin = %node.admin, head = gateway.ledger.projections.head(), "ready");
}
