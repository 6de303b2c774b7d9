//! A Redis stream, read through a consumer group.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hookledger_schemas::Text;
use hookledger_schemas::command::Sameness;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamPendingCountReply, StreamPendingReply};
use redis::{Cmd, Value, cmd, pipe};

use super::entry::{Entry, Fields, items};
use super::{connect, dead_letters, user};
use crate::batching::Appetite;
use crate::{Access, Failure, Id, Item, KEPT, Limits, POLL_TIME, Patience, Port, Result};

/// The same on every node, so that whichever reads next finds what is pending as its own.
const CONSUMER: &str = "hookledger";
/// Starts the name of a group that reads nothing. It lives exactly as long as the stream's key, so its random end
/// tells a stream that was made again, whose ids are new messages, from one that only lost its consumer group.
const BIRTHMARK: &str = "hookledger~birthmark-";
const HIGHEST_ID: &str = "18446744073709551615-18446744073709551615";
/// How often entries that were left behind are looked for.
const SWEEP_EVERY: Duration = Duration::from_secs(1);

type Groups = Vec<HashMap<String, Value>>;

pub(crate) struct Stream {
    connection: MultiplexedConnection,
    identity: String,
    key: Text,
    group: Text,
    birthmark: Text,
    is_replaced: bool,
    body_field: Option<Text>,
    limits: Limits,
    appetite: Appetite,
    /// While our own pending entries are being read again, the last one read.
    recovered_to: Option<String>,
    next_sweep: Instant,
    /// Each entry's id, with its fields if it may be rejected.
    held: VecDeque<(String, Option<Fields>)>,
}

/// The first in Redis's order, so that two readers that each made one agree.
fn birthmark(groups: &Groups) -> Option<Text> {
    groups.iter().find_map(|group| match group.get("name")? {
        Value::BulkString(name) => str::from_utf8(name).ok()?.strip_prefix(BIRTHMARK).map(Text::from),
        _ => None,
    })
}

fn list_groups(key: &str) -> Cmd {
    cmd("XINFO").arg("GROUPS").arg(key).clone()
}

impl Stream {
    pub async fn open(
        access: &Access,
        key: &Text,
        group: &Text,
        body_field: Option<Text>,
        limits: Limits,
    ) -> Result<Self> {
        let mut connection = connect(access).await?;
        let create = |name: &str, from: &str| cmd("XGROUP").arg(&["CREATE", key, name, from, "MKSTREAM"]).clone();
        match create(group, "0").exec_async(&mut connection).await {
            Err(error) if error.code() != Some("BUSYGROUP") => return Err(error.into()),
            _ => {}
        }
        let birthmark = loop {
            if let Some(birthmark) = birthmark(&list_groups(key).query_async(&mut connection).await?) {
                break birthmark;
            }
            create(&format!("{BIRTHMARK}{:016x}", fastrand::u64(..)), HIGHEST_ID).exec_async(&mut connection).await?;
        };
        Ok(Self {
            connection,
            identity: user(access),
            key: key.clone(),
            group: group.clone(),
            birthmark,
            is_replaced: false,
            body_field,
            limits,
            appetite: Appetite::new(),
            recovered_to: Some("0".into()),
            next_sweep: Instant::now(),
            held: VecDeque::new(),
        })
    }

    /// Runs a command that gives entries, and makes sure that they are from the stream that was opened.
    async fn fetch(&mut self, command: Cmd) -> Result<Value> {
        let mut both = pipe();
        // Afterwards, since a read that blocks may be answered from a stream that was made meanwhile.
        both.add_command(command).add_command(list_groups(&self.key));
        let (answer, groups): (Value, Groups) = both.query_async(&mut self.connection).await?;
        self.is_replaced = birthmark(&groups).as_ref() != Some(&self.birthmark);
        self.check_not_replaced().map(|()| answer)
    }

    fn check_not_replaced(&self) -> Result<()> {
        if self.is_replaced { Err(Failure::new("the stream was made again")) } else { Ok(()) }
    }

    async fn read_group(&mut self, after: &str, patience: Patience) -> Result<Vec<Entry>> {
        let mut command = cmd("XREADGROUP");
        command.arg(&["GROUP", &self.group, CONSUMER, "COUNT"]).arg(self.appetite.count());
        if patience == Patience::Poll {
            command.arg("BLOCK").arg(POLL_TIME.as_millis() as u64);
        }
        command.arg(&["STREAMS", &self.key, after]);
        // The answer is [[key, entries]], or nil.
        let stream = items(self.fetch(command).await?).pop().unwrap_or_default();
        items(items(stream).pop().unwrap_or_default()).into_iter().map(Entry::parse).collect()
    }

    /// Takes over entries that another consumer has left alone for too long.
    async fn reclaim(&mut self) -> Result<Vec<Entry>> {
        let idle = self.limits.redeliver_after.as_millis() as u64;
        let pending = cmd("XPENDING").arg(self.key.as_str()).arg(self.group.as_str()).clone();
        let StreamPendingReply::Data(summary) = pending.query_async(&mut self.connection).await? else {
            return Ok(Vec::new());
        };
        for other in summary.consumers.iter().filter(|consumer| consumer.name != CONSUMER) {
            let mut list = pending.clone();
            list.arg("IDLE").arg(idle).arg(&["-", "+"]).arg(self.appetite.count()).arg(&other.name);
            let left: StreamPendingCountReply = list.query_async(&mut self.connection).await?;
            if !left.ids.is_empty() {
                let ids: Vec<_> = left.ids.into_iter().map(|entry| entry.id).collect();
                let claim = cmd("XCLAIM").arg(&[&*self.key, &self.group, CONSUMER]).arg(idle).arg(ids).clone();
                let claimed = items(self.fetch(claim).await?).into_iter();
                return claimed.filter(|entry| *entry != Value::Nil).map(Entry::parse).collect();
            }
        }
        Ok(Vec::new())
    }

    async fn next_entries(&mut self, patience: Patience) -> Result<Vec<Entry>> {
        if let Some(after) = self.recovered_to.take() {
            let own = self.read_group(&after, Patience::None).await?;
            self.recovered_to = own.last().map(|entry| entry.id.clone());
            if !own.is_empty() {
                return Ok(own);
            }
        }
        if self.next_sweep <= Instant::now() {
            let left = self.reclaim().await?;
            if !left.is_empty() {
                return Ok(left);
            }
            self.next_sweep = Instant::now() + SWEEP_EVERY;
        }
        let fresh = self.read_group(">", patience).await?;
        if fresh.is_empty() && patience == Patience::Poll {
            // A node that was slow to give up its duty may have taken entries in our name.
            self.recovered_to = Some("0".into());
        }
        Ok(fresh)
    }

    fn acknowledge<'a>(&self, ids: impl Iterator<Item = &'a String>) -> Cmd {
        let mut command = cmd("XACK");
        command.arg(self.key.as_str()).arg(self.group.as_str());
        ids.for_each(|id| _ = command.arg(id));
        command
    }
}

#[async_trait]
impl Port for Stream {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn read(&mut self, patience: Patience) -> Result<Vec<Item>> {
        let mut entries = self.next_entries(patience).await?;
        self.appetite.fed(entries.iter().map(Entry::size));
        let deleted: Vec<_> = entries.extract_if(.., |entry| entry.fields.is_empty()).map(|entry| entry.id).collect();
        if !deleted.is_empty() {
            self.acknowledge(deleted.iter()).exec_async(&mut self.connection).await?;
        }
        let item = |entry: Entry| {
            let mut message = entry.message(self.body_field.as_deref());
            // XADD takes an id from the publisher, and nothing says afterwards that it did.
            let (text, scope) = (entry.id.as_str().into(), self.birthmark.clone());
            message.id = Some(Id { text, scope, is_private: true, sameness: Sameness::Certain });
            let item = message.within(self.limits);
            self.held.push_back((entry.id, item.may_be_rejected().then_some(entry.fields)));
            item
        };
        Ok(entries.into_iter().map(item).collect())
    }

    async fn settle(&mut self, count: usize) -> Result<()> {
        let settled: Vec<_> = self.held.drain(..count).collect();
        // In a new stream the same ids may be pending, and stand for entries that are not stored.
        self.check_not_replaced()?;
        Ok(self.acknowledge(settled.iter().map(|(id, _)| id)).exec_async(&mut self.connection).await?)
    }

    async fn reject(&mut self) -> Result<()> {
        let fields = self.held[0].1.take().expect(KEPT);
        cmd("XADD").arg(dead_letters(&self.key)).arg("*").arg(&fields).exec_async(&mut self.connection).await?;
        self.settle(1).await
    }
}
