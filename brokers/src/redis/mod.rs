//! Redis: streams, lists and pub/sub.

mod channel;
mod entry;
mod list;
mod stream;

pub(crate) use channel::Channel;
pub(crate) use list::List;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ClientTlsConfig, IntoConnectionInfo, TlsCertificates};
pub(crate) use stream::Stream;

use crate::access::identity;
use crate::{Access, Result};

fn client(access: &Access) -> Result<Client> {
    let mut url = access.url.clone();
    // The replies are read in their RESP2 shapes, whatever `?protocol=` asks for.
    url.set_query(None);
    if url.password().is_none() && !url.username().is_empty() {
        // As redis-cli reads it.
        _ = (url.set_password(Some(access.url.username())), url.set_username(""));
    }
    let is_secure = url.scheme() == "rediss";
    let server = url.into_connection_info()?;
    if !is_secure {
        return Ok(Client::open(server)?);
    }
    let client_tls = access.client_cert.clone().map(String::into_bytes);
    let client_tls = client_tls.map(|pem| ClientTlsConfig { client_cert: pem.clone(), client_key: pem });
    let root_cert = access.ca.clone().map(String::into_bytes);
    Ok(Client::build_with_tls(server, TlsCertificates { client_tls, root_cert })?)
}

async fn connect(access: &Access) -> Result<MultiplexedConnection> {
    // The port bounds every call.
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    Ok(client(access)?.get_multiplexed_async_connection_with_config(&config).await?)
}

fn user(access: &Access) -> String {
    identity("redis acl", access.login().0.as_deref().unwrap_or("default"))
}

fn dead_letters(key: &str) -> String {
    format!("{key}:dead")
}
