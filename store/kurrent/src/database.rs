//! Reads and appends through the official client, each bounded in time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use eventstore::{
    AppendToStreamOptions, Client, Error, EventData, ReadStreamOptions, RecordedEvent, StreamMetadata, StreamPosition,
    StreamState,
};
use hookledger_store::{AppendError, Bridge, StoreError};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};
use tonic::Code;

use crate::address::Address;
use crate::nagle::Nagle;

const CALL_TIME: Duration = Duration::from_secs(10);
/// A new client reads the system's certificates twice, so one that has failed is kept until it is this old.
const CLIENT_LEAST_AGE: Duration = Duration::from_millis(500);
/// The most events that one read asks for.
pub(crate) const PAGE_EVENTS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Ledger,
    Sealed,
    Checkpoints,
    Turns,
    Erasures,
}

pub(crate) struct Database {
    address: Address,
    connection: Mutex<Option<Arc<Connection>>>,
}

/// A client gives up for good after a short outage, and never looks for another member of a cluster once it has one.
/// So any trouble replaces it. It has a runtime of its own because its task outlives it otherwise.
struct Connection {
    bridge: Bridge,
    client: Arc<OnceCell<(Client, Nagle)>>,
    made: Instant,
    has_failed: AtomicBool,
}

impl Database {
    pub fn new(address: Address) -> Self {
        Self { address, connection: Mutex::new(None) }
    }

    pub fn name(&self, stream: Stream) -> String {
        let suffix = match stream {
            Stream::Ledger => "",
            Stream::Sealed => "-sealed",
            Stream::Checkpoints => "-checkpoints",
            Stream::Turns => "-turns",
            Stream::Erasures => "-erasures",
        };
        format!("{}{suffix}", self.address.stream)
    }

    pub fn damaged(&self, stream: Stream, detail: impl ToString) -> StoreError {
        StoreError::Damaged { file: format!("stream {}", self.name(stream)).into(), detail: detail.to_string() }
    }

    pub async fn last(&self, stream: Stream) -> Result<Option<RecordedEvent>, StoreError> {
        Ok(self.read(stream, ReadStreamOptions::default().position(StreamPosition::End).max_count(1)).await?.pop())
    }

    /// How many events the stream has ever had.
    pub async fn length(&self, stream: Stream) -> Result<u64, StoreError> {
        Ok(length_after(self.last(stream).await?.as_ref()))
    }

    /// At most a page of events, from `revision` on, with none left out.
    pub async fn page(&self, stream: Stream, revision: u64, count: usize) -> Result<Vec<RecordedEvent>, StoreError> {
        // The server's revisions are signed, and their largest stands for the end.
        if count == 0 || revision >= i64::MAX as u64 {
            return Ok(Vec::new());
        }
        let from = StreamPosition::Position(revision);
        let options = ReadStreamOptions::default().position(from).max_count(count.min(PAGE_EVENTS));
        let events = self.read(stream, options).await?;
        match (revision..).zip(&events).find(|(expected, event)| event.revision != *expected) {
            Some((gone, _)) => Err(self.damaged(stream, format!("revision {gone} has been truncated or deleted"))),
            None => Ok(events),
        }
    }

    async fn read(&self, stream: Stream, mut options: ReadStreamOptions) -> Result<Vec<RecordedEvent>, StoreError> {
        if let Some(login) = &self.address.login {
            options = options.authenticated(login.clone());
        }
        let attempt = || {
            let (name, options) = (self.name(stream), options.clone());
            self.call(|client| read_to_end(client, name, options))
        };
        let outcome = match attempt().await {
            // The client has been told where the leader is.
            Err(Error::NotLeaderException(_)) => attempt().await,
            outcome => outcome,
        };
        match outcome {
            Ok(events) => Ok(events),
            Err(Error::ResourceNotFound) => Ok(Vec::new()),
            Err(error) if is_refusal(&error) => Err(StoreError::Setup(self.describe(stream, &error))),
            Err(error) => Err(StoreError::Unavailable(self.describe(stream, &error))),
        }
    }

    /// Appends if the stream has had `length` events, or with none whatever it has had.
    pub async fn append(&self, stream: Stream, length: Option<u64>, events: Vec<EventData>) -> Result<(), AppendError> {
        let state = match length {
            None => StreamState::Any,
            Some(0) => StreamState::NoStream,
            Some(length) => StreamState::StreamRevision(length - 1),
        };
        let (name, options) = (self.name(stream), self.append_options().stream_state(state));
        match self.call(|client| async move { client.append_to_stream(name, &options, events).await }).await {
            Ok(_) => Ok(()),
            Err(Error::WrongExpectedVersion { .. }) => Err(AppendError::Conflict),
            Err(error) if is_refusal(&error) || was_not_sent(&error) => {
                Err(AppendError::Failed(self.describe(stream, &error)))
            }
            Err(error) => Err(AppendError::Unknown(self.describe(stream, &error))),
        }
    }

    /// As `append`, for callers that look again after any failure. False if another append came first.
    pub async fn try_append(
        &self,
        stream: Stream,
        length: Option<u64>,
        events: Vec<EventData>,
    ) -> Result<bool, StoreError> {
        match self.append(stream, length, events).await {
            Ok(()) => Ok(true),
            Err(AppendError::Conflict) => Ok(false),
            Err(error) => Err(StoreError::Unavailable(error.to_string())),
        }
    }

    /// Lets a scavenge take all but the stream's last event.
    pub async fn keep_only_last(&self, stream: Stream) -> Result<(), String> {
        let (name, options) = (self.name(stream), self.append_options());
        let metadata = StreamMetadata::builder().max_count(1).build();
        let outcome = self.call(|client| async move { client.set_stream_metadata(name, &options, &metadata).await });
        outcome.await.map(drop).map_err(|error| self.describe(stream, &error))
    }

    fn append_options(&self) -> AppendToStreamOptions {
        let options = AppendToStreamOptions::default();
        match &self.address.login {
            Some(login) => options.authenticated(login.clone()),
            None => options,
        }
    }

    async fn call<T, F>(&self, work: impl FnOnce(Client) -> F + Send + 'static) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    {
        let connection = self.connection().map_err(|_| Error::ConnectionClosed)?;
        let (client, settings) = (connection.client.clone(), self.address.settings.clone());
        let work = async move {
            let made =
                client.get_or_try_init(|| async { Client::new(settings).map(|client| (client, Nagle::default())) });
            let (client, nagle) = made.await.map_err(|error| Error::InitializationError(error.to_string()))?;
            nagle.watch(client, work(client.clone())).await
        };
        let (sender, receiver) = oneshot::channel();
        connection.bridge.spawn(async move {
            drop(sender.send(tokio::time::timeout(CALL_TIME, work).await.unwrap_or(Err(Error::DeadlineExceeded))));
        });
        // The client panics on a reply that lacks a field.
        let outcome = receiver.await.unwrap_or(Err(Error::InternalClientError));
        if outcome.as_ref().is_err_and(|error| !is_an_answer(error)) {
            connection.has_failed.store(true, Ordering::Relaxed);
        }
        outcome
    }

    fn connection(&self) -> Result<Arc<Connection>, StoreError> {
        let mut current = self.connection.lock();
        let is_spent =
            |old: &Connection| old.has_failed.load(Ordering::Relaxed) && old.made.elapsed() > CLIENT_LEAST_AGE;
        if let Some(connection) = current.as_ref().filter(|connection| !is_spent(connection)) {
            return Ok(connection.clone());
        }
        let bridge = Bridge::new("kurrentdb")?;
        let connection = Connection { bridge, client: Arc::default(), made: Instant::now(), has_failed: false.into() };
        Ok(current.insert(Arc::new(connection)).clone())
    }

    fn describe(&self, stream: Stream, error: &Error) -> String {
        let hosts = self.address.settings.hosts().iter().map(|host| format!("{}:{}", host.host, host.port));
        let (hosts, stream) = (hosts.collect::<Vec<_>>().join(","), self.name(stream));
        // The client prints a whole gRPC status, of which only the message says anything.
        let text = error.to_string();
        let message = text.split_once("message: \"").and_then(|(_, rest)| rest.split_once("\", details"));
        let message = message.map_or(text.as_str(), |(message, _)| message);
        let cause = match error {
            Error::AccessDenied => format!("refuses the login, or its use of the stream {stream}"),
            Error::ResourceDeleted => format!("says that the stream {stream} has been deleted"),
            Error::DeadlineExceeded => "did not answer in time".into(),
            _ if !was_not_sent(error) => format!("failed: {message}"),
            _ if self.address.settings.is_secure_mode_enabled() => {
                format!("cannot be reached with TLS (check tlsCaFile; an insecure server needs tls=false): {message}")
            }
            _ => format!("cannot be reached: {message}"),
        };
        format!("KurrentDB at {hosts} {cause}")
    }
}

/// The length of the stream whose last event this is.
pub(crate) fn length_after(last: Option<&RecordedEvent>) -> u64 {
    last.map_or(0, |event| event.revision + 1)
}

pub(crate) fn json_event(kind: &str, data: &impl serde::Serialize) -> EventData {
    EventData::json(kind, data).expect("these types are JSON")
}

async fn read_to_end(client: Client, name: String, options: ReadStreamOptions) -> Result<Vec<RecordedEvent>, Error> {
    let (mut reading, mut events) = (client.read_stream(name, &options).await?, Vec::new());
    while let Some(resolved) = reading.next().await? {
        events.extend(resolved.event);
    }
    Ok(events)
}

/// Nothing was written, and waiting will not help.
fn is_refusal(error: &Error) -> bool {
    matches!(
        error,
        Error::AccessDenied
            | Error::ResourceDeleted
            | Error::UnsupportedFeature
            | Error::InitializationError(_)
            | Error::Grpc { code: Code::InvalidArgument, .. }
    )
}

fn was_not_sent(error: &Error) -> bool {
    matches!(error, Error::GrpcConnectionError(_) | Error::ConnectionClosed)
}

/// The server has spoken, so the client is sound.
fn is_an_answer(error: &Error) -> bool {
    is_refusal(error)
        || matches!(error, Error::WrongExpectedVersion { .. } | Error::ResourceNotFound | Error::NotLeaderException(_))
}
