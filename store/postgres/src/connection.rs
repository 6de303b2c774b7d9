//! One session, with the settings that the store relies on and its prepared statements.

use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use hookledger_store::StoreError;
use tokio::sync::watch;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Error, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use crate::address::Address;
use crate::failure::explain;
use crate::seen::Seen;

/// For a call that moves little, connecting included.
pub const CALL_TIME: Duration = Duration::from_secs(10);
/// For a call that may move many megabytes. The server gives up then too.
pub const BULK_TIME: Duration = Duration::from_secs(60);
/// `idle_session_timeout`, which bounds a turn, came with this version.
const OLDEST_SERVER: u32 = 14;

/// Whatever the server, the role or the URL has set. Every statement finds its rows by a primary key, and a plan made
/// while a table was nearly empty must do so too. The keepalives free the locks of a machine that has vanished.
const SETTINGS: &str = "
    SET search_path = pg_catalog, pg_temp;
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '60s';
    SET lock_timeout = '5s';
    SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3;
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Dropping it closes the socket at once, even with a statement under way.
pub struct Connection {
    pub client: Client,
    /// Marked by each notification, and closed when the connection is.
    pub notified: watch::Receiver<()>,
    statements: HashMap<&'static str, Statement>,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self, StoreError> {
        let (client, mut socket) = address.config.connect(address.tls.clone()).await.map_err(explain)?;
        let version = socket.parameter("server_version").unwrap_or_default();
        let major = version.split(|letter: char| !letter.is_ascii_digit()).next().and_then(|major| major.parse().ok());
        if major.is_some_and(|major: u32| major < OLDEST_SERVER) {
            return Err(StoreError::Setup(format!("PostgreSQL {version} is too old: use {OLDEST_SERVER} or later")));
        }
        let (notify, notified) = watch::channel(());
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(_) = message {
                    notify.send_replace(());
                }
            }
        }));
        client.batch_execute(SETTINGS).await.map_err(explain)?;
        Ok(Self { client, notified, statements: HashMap::new(), _driver: driver })
    }

    pub async fn prepare(&mut self, sql: &'static str) -> Result<Statement, Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await?;
        self.statements.insert(sql, statement.clone());
        Ok(statement)
    }

    /// One transaction in one round trip. `$1` to `$3` are for `hookledger.remembers`, and the parameters follow.
    pub async fn query(
        &mut self,
        seen: &Seen,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        let statement = self.prepare(sql).await?;
        let landmarks = seen.landmarks();
        let key = landmarks.key.as_ref().map(|id| &id.0[..]);
        let first: Parameters = &[&landmarks.position, &landmarks.batch, &key];
        self.client.query(&statement, &[first, parameters].concat()).await
    }
}

/// A position or a count as a `bigint`. No log gets as far as those that do not fit.
pub fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
