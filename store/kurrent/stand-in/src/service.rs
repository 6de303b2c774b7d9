//! Answers gRPC calls, with the faults that a test has asked for.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::{TryStreamExt, stream};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tonic::body::Body;
use tonic::codec::ProstCodec;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

use crate::streams::{Append, Streams};
use crate::wire::*;
use crate::{Fault, Mode};

/// The last that refused appends over 1 MiB by default.
const SERVER_VERSION: &str = "25.0.1";
const DEFAULT_APPEND_BYTES: usize = 1 << 20;

/// What the members of a cluster share.
pub(crate) struct Data {
    pub streams: Streams,
    pub leader: SocketAddr,
    pub most_append_bytes: usize,
    pub authorization: Option<String>,
    pub tls: Option<tokio_rustls::TlsAcceptor>,
    pub faults: HashMap<String, VecDeque<Fault>>,
    pub delayed: Vec<Append>,
}

impl Data {
    pub fn new(leader: SocketAddr) -> Self {
        Self {
            streams: Streams::default(),
            leader,
            most_append_bytes: DEFAULT_APPEND_BYTES,
            authorization: None,
            tls: None,
            faults: HashMap::new(),
            delayed: Vec::new(),
        }
    }
}

pub(crate) struct Service {
    pub address: SocketAddr,
    pub data: Arc<Mutex<Data>>,
    pub mode: watch::Sender<Mode>,
}

impl Service {
    /// `cut` ends the connection that the call came on.
    pub async fn answer(self: Arc<Self>, request: http::Request<Incoming>, cut: Arc<Notify>) -> http::Response<Body> {
        drop(self.mode.subscribe().wait_for(|mode| *mode == Mode::Serving).await);
        match request.uri().path() {
            "/event_store.client.server_features.ServerFeatures/GetSupportedMethods" => {
                unary(SupportedMethods { server_version: SERVER_VERSION.into() }, request).await
            }
            "/event_store.client.gossip.Gossip/Read" => {
                let leader = self.data.lock().leader;
                let member = |address: SocketAddr| Member {
                    state: if address == leader { LEADER_STATE } else { FOLLOWER_STATE },
                    is_alive: true,
                    endpoint: Endpoint { host: address.ip().to_string(), port: address.port().into() },
                };
                let mut members = vec![member(self.address), member(leader)];
                members.dedup();
                unary(Cluster { members }, request).await
            }
            _ if let Some(refusal) = self.refusal(request.headers()) => refusal.into_http(),
            "/event_store.client.streams.Streams/Read" => {
                let read = service_fn(|request| self.clone().read(request));
                Grpc::new(ProstCodec::default()).server_streaming(read, request).await
            }
            "/event_store.client.streams.Streams/Append" => {
                let append = service_fn(|request| self.clone().append(request, cut.clone()));
                Grpc::new(ProstCodec::default()).client_streaming(append, request).await
            }
            other => Status::unimplemented(other).into_http(),
        }
    }

    fn refusal(&self, headers: &http::HeaderMap) -> Option<Status> {
        let data = self.data.lock();
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if data.authorization.is_some() && data.authorization.as_deref() != header("authorization") {
            return Some(Status::unauthenticated("wrong login"));
        }
        (data.leader != self.address && header("requires-leader") == Some("true")).then(|| {
            // The Python client goes by these words, and the Rust one by the headers.
            let mut status = Status::not_found("Leader info available");
            let metadata = status.metadata_mut();
            metadata.insert("exception", "not-leader".parse().unwrap());
            metadata.insert("leader-endpoint-host", data.leader.ip().to_string().parse().unwrap());
            metadata.insert("leader-endpoint-port", data.leader.port().into());
            status
        })
    }

    async fn read(self: Arc<Self>, request: Request<ReadRequest>) -> Result<Response<Responses>, Status> {
        let options = request.into_inner().options;
        let (Some(from), Some(count)) = (&options.from, options.count) else {
            return Err(Status::unimplemented("subscriptions and $all"));
        };
        if count == 0 || from.revision.is_some_and(|revision| revision > i64::MAX as u64) {
            return Err(Status::invalid_argument("the count or the revision is out of range"));
        }
        let responses = self.data.lock().streams.read(from, count, &options);
        Ok(Response::new(Box::pin(stream::iter(responses.into_iter().map(Ok)))))
    }

    async fn append(
        self: Arc<Self>,
        request: Request<Streaming<AppendRequest>>,
        cut: Arc<Notify>,
    ) -> Result<Response<AppendResponse>, Status> {
        let messages = request.into_inner().try_collect().await?;
        {
            let mut data = self.data.lock();
            let append = Append::new(messages, data.most_append_bytes).map_err(|status| *status)?;
            match data.faults.get_mut(&append.options.stream.name).and_then(VecDeque::pop_front) {
                None | Some(Fault::None) => return Ok(Response::new(data.streams.append(append))),
                Some(Fault::Delay) => {
                    data.delayed.push(append);
                    return Err(Status::aborted("the write timed out"));
                }
                Some(Fault::LoseReply) => drop(data.streams.append(append)),
                Some(Fault::LoseRequest) => {}
            }
        }
        cut.notify_one();
        std::future::pending().await
    }
}

type Responses = futures_util::stream::BoxStream<'static, Result<ReadResponse, Status>>;

async fn unary<M: prost::Message + Clone + 'static>(
    reply: M,
    request: http::Request<Incoming>,
) -> http::Response<Body> {
    let reply = service_fn(move |_: Request<()>| std::future::ready(Ok(Response::new(reply.clone()))));
    Grpc::new(ProstCodec::default()).unary(reply, request).await
}
