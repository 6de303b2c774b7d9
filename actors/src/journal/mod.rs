//! The journal: the only appender. It decides whatever is waiting against the current state and appends it as one batch.

mod inbox;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use hookledger_schemas::command::{Answer, Command, Declined};
use hookledger_schemas::event::Data;
use hookledger_schemas::{Position, Text};
pub(crate) use inbox::{Inbox, Proposal, Urgency};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use crate::{Error, Gateway, Ledger, Result, SYSTEM, host};

/// Proposals that may wait at once. Ingress has permits of its own.
const WAITING_PROPOSALS: usize = 8192;
/// After this long a caller is told that the outcome is unknown.
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// The writing thread is then let go, and with it the memory that its allocator holds on to.
const THREAD_IDLE: Duration = Duration::from_millis(200);
/// Time for the journal to adopt an append of its own, which needs no following.
const OWN_APPEND: Duration = Duration::from_millis(2);
const INSIST_PAUSE: Duration = Duration::from_millis(250);

pub(crate) type Answers = SmallVec<[std::result::Result<Answer, Declined>; 1]>;

/// Bounds a caller's wait for the log. What it has proposed goes ahead all the same.
pub(crate) async fn in_time<T>(waiting: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIME, waiting).await.map_err(|_| Error::unavailable("the log did not answer in time"))
}

pub(crate) struct Journal {
    /// Outside the actor, so that a restart delays what waits and loses none of it.
    pub inbox: Inbox,
    /// The position up to which queries see the log.
    pub head: watch::Sender<Position>,
    /// How far the store has said that the log goes.
    appended: watch::Receiver<Position>,
    permits: Arc<Semaphore>,
    /// A killed actor's thread finishes its batch before its successor's begins.
    writer: Mutex<writer::Writer>,
}

impl Journal {
    pub fn new(ledger: &Ledger) -> Self {
        let (head, appended) = (watch::Sender::new(ledger.projections.head()), ledger.store.follow());
        let permits = Arc::new(Semaphore::new(WAITING_PROPOSALS));
        Self { inbox: Inbox::default(), head, appended, permits, writer: Mutex::default() }
    }

    /// Returns once no batch is being written.
    pub fn wait_until_still(&self) {
        drop(self.writer.lock());
    }

    /// Waits for as long as the store takes.
    pub async fn propose(
        &self,
        commands: Vec<Command>,
        parts: Vec<Vec<u8>>,
        by: &str,
        urgency: Urgency,
    ) -> Result<Answers> {
        self.submit(commands, parts, Vec::new(), by, urgency).await
    }

    /// Commands that must land in order, each with its sealed parts. The answers end at the first that is declined.
    pub async fn propose_run(&self, commands: Vec<Command>, run: Vec<Vec<Vec<u8>>>, by: &str) -> Result<Answers> {
        self.submit(commands, Vec::new(), run, by, Urgency::Now).await
    }

    async fn submit(
        &self,
        commands: Vec<Command>,
        parts: Vec<Vec<u8>>,
        run: Vec<Vec<Vec<u8>>>,
        by: &str,
        urgency: Urgency,
    ) -> Result<Answers> {
        let permit = self.permits.clone().acquire_owned().await;
        let (sender, answers) = oneshot::channel();
        let mut proposal = Proposal::new(commands.into(), parts, by.into(), urgency, move |outcome, _| {
            drop((sender.send(outcome), permit));
        });
        proposal.run = run;
        self.inbox.push(proposal);
        answers.await.map_err(Error::unavailable)?
    }

    async fn ask(&self, commands: Vec<Command>, parts: Vec<Vec<u8>>, by: &str) -> Result<Answers> {
        in_time(self.propose(commands, parts, by, Urgency::Now)).await?
    }

    /// Has one command decided, and returns once its events are durable.
    pub async fn command(&self, command: Command, parts: Vec<Vec<u8>>, by: &str) -> Result<Answer> {
        Ok(self.ask(vec![command], parts, by).await?.remove(0)?)
    }

    pub async fn commands(&self, commands: Vec<Command>, by: &str) -> Result<Answers> {
        self.ask(commands, Vec::new(), by).await
    }

    pub async fn record(&self, tenant: Option<Text>, data: Data, by: &str) -> Result<()> {
        self.command(Command::Record { tenant, data }, Vec::new(), by).await.map(drop)
    }

    /// Records something that nobody waits for. Callers bound how often they do.
    pub fn mention(&self, tenant: Option<Text>, data: Data) {
        let commands = smallvec::smallvec![Command::Record { tenant, data }];
        self.inbox.push(Proposal::new(commands, Vec::new(), SYSTEM.into(), Urgency::Now, |_, _| {}));
    }

    /// Proposes commands, which must be harmless to give twice, until the store takes them.
    pub async fn insist(&self, commands: Vec<Command>, urgency: Urgency) -> Answers {
        loop {
            match self.propose(commands.clone(), Vec::new(), SYSTEM, urgency).await {
                Ok(answers) => return answers,
                Err(_) => tokio::time::sleep(INSIST_PAUSE).await,
            }
        }
    }

    /// Returns once everything proposed before has been dealt with.
    pub async fn flush(&self) {
        drop(self.propose(Vec::new(), Vec::new(), SYSTEM, Urgency::Now).await);
    }
}

/// The follower actor's work: has the journal fold what other nodes append.
pub(crate) async fn follow(gateway: Arc<Gateway>) -> Result<()> {
    let (mut appended, known) = (gateway.journal.appended.clone(), gateway.ledger.projections.head());
    let head = *appended.wait_for(|head| *head > known).await.map_err(Error::unavailable)?;
    tokio::time::sleep(OWN_APPEND).await;
    if head > gateway.ledger.projections.head() && gateway.sync().await.is_err() {
        tokio::time::sleep(INSIST_PAUSE).await;
    }
    Ok(())
}

/// The journal actor's work. Batches are cut here and written on a thread that may block. Under load this task gets
/// its turn after the requests that are ready, so they share one sync without any of them waiting for more to come.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let inbox = &gateway.journal.inbox;
    let mut next = Some(inbox.next_batch().await);
    if host::simulated().is_some() {
        return write_without_a_thread(&gateway, next).await;
    }
    let ((batches, mut to_write), (done, mut written)) = (mpsc::channel(1), mpsc::channel(1));
    let writing = gateway.blocking(move |gateway| {
        let mut writer = gateway.journal.writer.lock();
        writer.distrust();
        while let Some(batch) = to_write.blocking_recv() {
            writer.write(gateway, batch)?;
            // Nobody listens once the actor has been killed.
            let _ = done.blocking_send(());
        }
        Ok(())
    });
    let cutting = async move {
        while let Some(batch) = next.take()
            && batches.send(batch).await.is_ok()
            && written.recv().await.is_some()
        {
            next = tokio::time::timeout(THREAD_IDLE, inbox.next_batch()).await.ok();
        }
    };
    tokio::join!(writing, cutting).0
}

/// A simulation has no thread that could wait for the next batch.
async fn write_without_a_thread(gateway: &Arc<Gateway>, mut next: Option<Vec<Proposal>>) -> Result<()> {
    gateway.journal.writer.lock().distrust();
    while let Some(batch) = next {
        gateway.blocking(|gateway| gateway.journal.writer.lock().write(gateway, batch)).await?;
        next = tokio::time::timeout(THREAD_IDLE, gateway.journal.inbox.next_batch()).await.ok();
    }
    Ok(())
}
