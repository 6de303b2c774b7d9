//! `hookledger mcp`. Standard output carries the protocol and nothing else.

use std::os::fd::AsFd;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use rmcp::ServiceExt;
use rmcp::service::{QuitReason, ServerInitializeError};
use serde_json::Value;
use tokio::fs::File;

use super::client::{Api, ApiError, Connection, TIMEOUT};
use crate::mcp::{self, Failure, Server};

pub async fn run(connection: Connection) -> anyhow::Result<()> {
    let server = Server(Arc::new(connection.open(TIMEOUT)?));
    let running = match server.serve((file(std::io::stdin())?, file(std::io::stdout())?)).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        running => running?,
    };
    match running.waiting().await? {
        QuitReason::JoinError(error) => Err(error.into()),
        _ => Ok(()),
    }
}

fn file(stream: impl AsFd) -> std::io::Result<File> {
    Ok(File::from_std(stream.as_fd().try_clone_to_owned()?.into()))
}

#[async_trait::async_trait]
impl mcp::Api for Api {
    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Bytes, Failure> {
        self.bytes(method, path, body).await.map_err(|error| match error {
            ApiError::Refused { status, explanation } => Failure { status: Some(status), cause: explanation },
            error => Failure::new(error),
        })
    }
}
