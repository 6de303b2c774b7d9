//! The notices actor tells chat targets of their tenant's deliveries and troubles, which it finds in the log.
//!
//! A message that fails leaves no event and one that is sent leaves `NoticeSent`, of which nobody is told, so notices
//! never cause notices.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use hookledger_chat::{Message, NOTICE_LINES};
use hookledger_outbound::Signal;
use hookledger_projections::{Field, Order, Term};
use hookledger_schemas::command::Command;
use hookledger_schemas::event::{CircuitSide, Data, NoticeSent};
use hookledger_schemas::queue::Queue;
use hookledger_schemas::registry::Entry;
use hookledger_schemas::settings::{Notices, Target};
use hookledger_schemas::{Key, Position, Text};
use tokio::task::JoinSet;

use super::Chat;
use crate::journal::Urgency;
use crate::sending::kit::Kit;
use crate::sending::vitals::Clearance;
use crate::{Gateway, Ledger, Result, clock};

/// Between a target's messages, so that what comes meanwhile shares one. Slack takes no more.
const PAUSE: Duration = Duration::from_secs(1);
/// With more events than this waiting, a message lists the first few and counts the rest.
const BACKLOG: u64 = 600;

/// Each is followed apart and the first with news goes first, so that a flood of one hides nothing of another.
const TOPICS: [(Notices, &[&str]); 3] = [
    (Notices::Alerts, &["CircuitOpened", "CircuitClosed", "WorkFellOverdue", "SourceWentQuiet", "QuotaExceeded"]),
    (Notices::Alerts, &["DeliveryFailed"]),
    (Notices::Summary, &["DeliveryReceived"]),
];

/// Keeps a task for each target that asks for notices, so that one that hangs holds up no other.
pub(crate) async fn run(gateway: Arc<Gateway>) -> Result<()> {
    let (mut reconfigured, mut versions, mut tasks) = (gateway.reconfigurations(), HashSet::default(), JoinSet::new());
    loop {
        gateway.cluster.until_on_duty().await;
        reconfigured.mark_unchanged();
        while let Some(ended) = tasks.try_join_next() {
            versions.remove(&ended?);
        }
        for (tenant, state) in &gateway.registry().tenants {
            for (id, entry) in state.targets.iter().filter(|(_, entry)| !entry.settings.notices.0.is_empty()) {
                let queue = Queue::sending(tenant, id, entry.created);
                if gateway.is_ready_for(&queue, entry.version) && versions.insert(entry.version) {
                    tasks.spawn(follow(gateway.clone(), queue, entry.clone()));
                }
            }
        }
        tokio::select! {
            _ = reconfigured.changed() => {}
            Some(ended) = tasks.join_next() => drop(versions.remove(&ended?)),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Returns the target's version once that or its credentials have changed, its work is held, or the duty is another node's.
async fn follow(gateway: Arc<Gateway>, queue: Queue, entry: Arc<Entry<Target>>) -> Position {
    let (version, mut head, renewals) = (entry.version, gateway.follow(), gateway.vault.renewals());
    let kit = gateway.blocking(move |gateway| Kit::new(gateway, &entry)).await;
    gateway.dispatch.vitals(&queue).lock().note_kit(&queue, version, kit.as_ref().err());
    let Ok(kit) = kit else { return version };
    let mut topics = Topic::all_of(&gateway.ledger, &kit.entry);
    let is_current = || gateway.is_ready_for(&queue, version) && matches!(renewals.has_changed(), Ok(false));
    while gateway.cluster.is_on_duty() && is_current() {
        head.mark_unchanged();
        // A stop waits for this, so that a message that was sent is on record.
        let turn = gateway.dispatch.running_lanes.track_future(take_turn(&gateway, &queue, &kit, &mut topics)).await;
        if matches!(turn, Ok(Turn::Idle)) {
            drop(head.changed().await);
        }
        turn.inspect_err(|error| tracing::debug!(%queue, %error, "notices wait for the log")).ok();
        tokio::time::sleep(PAUSE).await;
    }
    version
}

enum Turn {
    Idle,
    Busy,
}

async fn take_turn(gateway: &Arc<Gateway>, queue: &Queue, kit: &Kit, topics: &mut Vec<Topic>) -> Result<Turn> {
    let (mut own, tenant) = (topics.clone(), queue.tenant.clone());
    let looking = gateway.blocking(move |gateway| {
        let news = own.iter_mut().find_map(|topic| topic.news(&gateway.ledger, &tenant).transpose()).transpose()?;
        Ok((news, own))
    });
    let news;
    (news, *topics) = looking.await?;
    let (Some(News { message, key, through, count }), Some(endpoint), Some(destination), Some(target)) =
        (news, &kit.endpoint, &kit.chat, queue.target().cloned())
    else {
        return Ok(Turn::Idle);
    };
    let vitals = gateway.dispatch.vitals(queue);
    let may_send = gateway.cluster.is_sure_of_duty() && gateway.is_ready_for(queue, kit.entry.version);
    let asked = may_send.then(|| Clearance::ask(&vitals, CircuitSide::Write, kit.entry.settings.rate, clock::now()));
    let Some(Ok(clearance)) = asked else { return Ok(Turn::Busy) };
    let said = Chat { gateway, queue, endpoint, destination }.say(&message, None).await?;
    let seen = &said.exchanged.seen;
    clearance.record(gateway, queue, seen);
    // The target's lane may have been waiting for this answer, as the probe of their circuit.
    gateway.dispatch.nudge(&queue.tenant);
    if said.wait.is_none() && matches!(seen.signal, Signal::Success | Signal::Neutral) {
        if seen.category.is_some() {
            tracing::warn!(%queue, status = seen.status, count, "a chat refused a notice, which is not sent again");
        }
        let data = Data::NoticeSent(NoticeSent { target, key, through, count, status: seen.status });
        gateway.journal.insist(vec![Command::Record { tenant: Some(queue.tenant.clone()), data }], Urgency::Now).await;
    }
    Ok(Turn::Busy)
}

#[derive(Clone)]
struct Topic {
    types: &'static [&'static str],
    key: Key,
    /// Nothing up to here is left to tell.
    looked: Position,
}

struct News {
    message: Message,
    key: Key,
    through: Position,
    count: u64,
}

impl Topic {
    /// A target is told of what has happened since it was last saved.
    fn all_of(ledger: &Ledger, entry: &Entry<Target>) -> Vec<Self> {
        let wanted = TOPICS.into_iter().filter(|(notices, _)| entry.settings.notices.0.contains(notices));
        let key = |types: &[&str]| ledger.key("notices", &[&entry.created.to_be_bytes(), types[0].as_bytes()]);
        wanted.map(|(_, types)| Self { types, key: key(types), looked: entry.version }).collect()
    }

    fn news(&mut self, ledger: &Ledger, tenant: &Text) -> Result<Option<News>> {
        let (projections, head) = (&ledger.projections, ledger.projections.head());
        let after = |looked: Position| {
            let types = self.types.iter().map(|name| Term::new(Field::Type, name)).collect();
            let groups = vec![types, vec![Term::new(Field::EventTenant, tenant)]];
            projections.positions(groups, looked + 1..=head, Order::OldestFirst)
        };
        if self.looked >= head || after(self.looked)?.next().is_none() {
            self.looked = head;
            return Ok(None);
        }
        // The log, not memory, says how far the telling has come, since it may have been another node's.
        if let Some(Data::NoticeSent(sent)) = ledger.latest_under(self.key)? {
            self.looked = self.looked.max(sent.through);
        }
        if self.looked >= head {
            return Ok(None);
        }
        let mut waiting = after(self.looked)?;
        let listed = waiting.by_ref().take(NOTICE_LINES).collect::<std::result::Result<Vec<_>, _>>()?;
        let Some(&last) = listed.last() else { return Ok(None) };
        let (shown, rest) = (listed.len() as u64, waiting.count() as u64);
        let (through, unlisted) = if shown + rest > BACKLOG { (head, rest) } else { (last, 0) };
        let message = Message::notice(tenant, &ledger.events_at(&listed)?, unlisted);
        Ok(Some(News { message, key: self.key, through, count: shown + unlisted }))
    }
}
