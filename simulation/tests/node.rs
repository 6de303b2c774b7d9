//! One node. Its process is a whole gateway on a runtime of its own, whose clock moves only when the node is run.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hookledger_actors::{Gateway, Ledger};
use hookledger_schemas::settings::Retention;
use hookledger_store::{Keyring, Store};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::database::Database;
use crate::evidence::Witnessed;
use crate::link::Link;
use crate::machine::Machine;
use crate::setup::{ENVIRONMENT, file};

pub struct Node {
    pub projections: PathBuf,
    pub clock_error: Arc<AtomicI64>,
    pub process: Option<Process>,
    /// It is neither run nor started before this.
    pub idle_until: u64,
}

pub struct Process {
    pub number: u64,
    pub machine: Arc<Machine>,
    pub link: Arc<Link>,
    runtime: Runtime,
    life: Arc<Life>,
    serving: JoinHandle<()>,
    clients: Vec<JoinHandle<()>>,
    /// By the run's clock.
    ran_until: u64,
}

#[derive(Default)]
struct Life {
    gateway: OnceLock<Arc<Gateway>>,
    stop: Notify,
    is_stopping: AtomicBool,
}

/// The steps of `hookledger serve`, without its listeners.
async fn serve(
    link: Arc<Link>,
    keyring: Keyring,
    folder: PathBuf,
    life: &Life,
) -> Result<(), Box<dyn std::error::Error>> {
    let ledger = Ledger::open(link.clone(), keyring, &folder, Some(ENVIRONMENT), &mut |_| {})?;
    let gateway = Gateway::start(ledger).await?;
    gateway.declare(file(), Retention::default()).await?;
    gateway.start_sending().await?;
    life.gateway.get_or_init(|| gateway.clone());
    tokio::select! {
        biased;
        () = gateway.given_up() => return Err("the gateway has given up".into()),
        () = life.stop.notified() => gateway.drain().await,
    }
    gateway.stop().await?;
    Ok(link.close()?)
}

impl Node {
    pub fn new(folder: &Path, index: usize) -> Self {
        let projections = folder.join(format!("node-{index}"));
        Self { projections, clock_error: Arc::default(), process: None, idle_until: 0 }
    }

    pub fn start(
        &mut self,
        number: u64,
        database: &Arc<Database>,
        keyring: &Keyring,
        witnessed: &Arc<Mutex<Witnessed>>,
    ) {
        let mut builder = Builder::new_current_thread();
        // With these intervals the order of tasks does not depend on how many others were polled.
        builder.enable_time().start_paused(true).event_interval(u32::MAX).global_queue_interval(1);
        let (runtime, stage) = (builder.build().expect("a runtime"), database.stage.clone());
        let machine = Arc::new(Machine {
            database: database.clone(),
            witnessed: witnessed.clone(),
            began: (stage.now(), runtime.block_on(async { Instant::now() })),
            clock_error: self.clock_error.clone(),
        });
        let (link, life, ran_until) = (Arc::new(Link::new(database, number)), Arc::<Life>::default(), stage.now());
        link.hear_of_appends();
        stage.note(format_args!("process {number} starts"));
        let (own_link, keyring, folder, own_life) =
            (link.clone(), keyring.clone(), self.projections.clone(), life.clone());
        let serving = runtime.spawn(async move {
            let ended = serve(own_link, keyring, folder, &own_life).await.map_err(|error| error.to_string());
            stage.note(format_args!("process {number} exits: {ended:?}"));
        });
        self.process = Some(Process { number, machine, link, runtime, life, serving, clients: Vec::new(), ran_until });
    }

    /// Nothing of it runs again, and nobody who waits for it is answered.
    pub fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            process.machine.database.stage.note(format_args!("process {} is gone", process.number));
        }
    }
}

impl Process {
    /// None while it starts or stops.
    pub fn gateway(&self) -> Option<&Arc<Gateway>> {
        self.life.gateway.get().filter(|_| !self.life.is_stopping.load(Ordering::Relaxed))
    }

    pub fn has_exited(&self) -> bool {
        self.serving.is_finished()
    }

    pub fn has_clients(&self) -> bool {
        !self.clients.iter().all(JoinHandle::is_finished)
    }

    pub fn stop(&self) {
        self.life.is_stopping.store(true, Ordering::Relaxed);
        self.life.stop.notify_one();
    }

    /// The client's call begins when the process is next run.
    pub fn accept(&mut self, client: impl Future<Output = ()> + Send + 'static) {
        self.clients.push(self.runtime.spawn(client));
    }

    pub fn run_for(&mut self, milliseconds: u64) {
        let now = self.machine.database.stage.now();
        let paused_for = now - std::mem::replace(&mut self.ran_until, now + milliseconds);
        self.machine.run(|| {
            self.runtime.block_on(async {
                if paused_for > 0 {
                    tokio::time::advance(Duration::from_millis(paused_for)).await;
                }
                tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            });
        });
    }
}
