//! The messages of KurrentDB's Streams, Gossip and ServerFeatures services, as far as the stand-in uses them.
//!
//! The tags are those of the client's `.proto` files. A `oneof` is the same on the wire as its members made optional.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Id {
    #[prost(message, optional, tag = "1")]
    pub structured: Option<IdHalves>,
    #[prost(string, optional, tag = "2")]
    pub string: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct IdHalves {
    #[prost(int64, tag = "1")]
    pub high: i64,
    #[prost(int64, tag = "2")]
    pub low: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamName {
    #[prost(string, tag = "3")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadRequest {
    #[prost(message, required, tag = "1")]
    pub options: ReadOptions,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadOptions {
    /// None in a read of `$all`.
    #[prost(message, optional, tag = "1")]
    pub from: Option<ReadFrom>,
    #[prost(bool, tag = "3")]
    pub is_backwards: bool,
    /// None in a subscription.
    #[prost(uint64, optional, tag = "5")]
    pub count: Option<u64>,
    #[prost(message, required, tag = "9")]
    pub ids: IdForm,
    #[prost(message, required, tag = "10")]
    pub control: Control,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadFrom {
    #[prost(message, required, tag = "1")]
    pub stream: StreamName,
    #[prost(uint64, optional, tag = "2")]
    pub revision: Option<u64>,
    #[prost(message, optional, tag = "4")]
    pub end: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct IdForm {
    #[prost(message, optional, tag = "2")]
    pub string: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Control {
    #[prost(uint32, tag = "1")]
    pub compatibility: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadResponse {
    #[prost(message, optional, tag = "1")]
    pub event: Option<ReadEvent>,
    #[prost(message, optional, tag = "4")]
    pub not_found: Option<StreamNotFound>,
    #[prost(uint64, optional, tag = "6")]
    pub last_revision: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamNotFound {
    #[prost(message, required, tag = "1")]
    pub stream: StreamName,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadEvent {
    #[prost(message, required, tag = "1")]
    pub event: RecordedEvent,
    #[prost(uint64, optional, tag = "3")]
    pub commit_position: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecordedEvent {
    #[prost(message, required, tag = "1")]
    pub id: Id,
    #[prost(message, required, tag = "2")]
    pub stream: StreamName,
    #[prost(uint64, tag = "3")]
    pub revision: u64,
    #[prost(uint64, tag = "4")]
    pub prepare_position: u64,
    #[prost(uint64, tag = "5")]
    pub commit_position: u64,
    #[prost(map = "string, string", tag = "6")]
    pub properties: HashMap<String, String>,
    #[prost(bytes = "bytes", tag = "7")]
    pub metadata: Bytes,
    #[prost(bytes = "bytes", tag = "8")]
    pub data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct AppendRequest {
    #[prost(message, optional, tag = "1")]
    pub options: Option<AppendOptions>,
    #[prost(message, optional, tag = "2")]
    pub event: Option<ProposedEvent>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AppendOptions {
    #[prost(message, required, tag = "1")]
    pub stream: StreamName,
    #[prost(uint64, optional, tag = "2")]
    pub revision: Option<u64>,
    #[prost(message, optional, tag = "3")]
    pub no_stream: Option<()>,
    #[prost(message, optional, tag = "4")]
    pub any: Option<()>,
    #[prost(message, optional, tag = "5")]
    pub stream_exists: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProposedEvent {
    #[prost(message, required, tag = "1")]
    pub id: Id,
    #[prost(map = "string, string", tag = "2")]
    pub properties: HashMap<String, String>,
    #[prost(bytes = "bytes", tag = "3")]
    pub metadata: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct AppendResponse {
    #[prost(message, optional, tag = "1")]
    pub success: Option<Success>,
    #[prost(message, optional, tag = "2")]
    pub wrong_version: Option<WrongVersion>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Success {
    #[prost(uint64, optional, tag = "1")]
    pub revision: Option<u64>,
    #[prost(message, optional, tag = "2")]
    pub no_stream: Option<()>,
    #[prost(message, required, tag = "3")]
    pub position: Position,
}

#[derive(Clone, PartialEq, Message)]
pub struct Position {
    #[prost(uint64, tag = "1")]
    pub commit: u64,
    #[prost(uint64, tag = "2")]
    pub prepare: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct WrongVersion {
    #[prost(uint64, optional, tag = "6")]
    pub current_revision: Option<u64>,
    #[prost(message, optional, tag = "7")]
    pub current_no_stream: Option<()>,
    #[prost(uint64, optional, tag = "8")]
    pub expected_revision: Option<u64>,
    #[prost(message, optional, tag = "9")]
    pub expected_any: Option<()>,
    #[prost(message, optional, tag = "10")]
    pub expected_stream_exists: Option<()>,
    #[prost(message, optional, tag = "11")]
    pub expected_no_stream: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SupportedMethods {
    #[prost(string, tag = "2")]
    pub server_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Cluster {
    #[prost(message, repeated, tag = "1")]
    pub members: Vec<Member>,
}

pub const FOLLOWER_STATE: i32 = 6;
pub const LEADER_STATE: i32 = 8;

#[derive(Clone, PartialEq, Message)]
pub struct Member {
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(bool, tag = "4")]
    pub is_alive: bool,
    #[prost(message, required, tag = "5")]
    pub endpoint: Endpoint,
}

#[derive(Clone, PartialEq, Message)]
pub struct Endpoint {
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(uint32, tag = "2")]
    pub port: u32,
}
