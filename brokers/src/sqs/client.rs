//! Calls SQS's JSON protocol, signed with credentials from the usual AWS sources.

use std::time::Duration;

use bytes::Bytes;
use hookledger_outbound::{Policy, Truncated};
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner, SharedConfig};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::hash::hex_sha256;
use reqsign_core::{Context, HttpSend, OsEnv, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{ANSWER_TIME, Access, Failure, Result};

/// Ten messages of 1 MiB, should JSON spend three bytes on each of theirs.
const RESPONSE_BYTES: usize = 32 << 20;
/// Off AWS nothing answers at the instance metadata address, and the search for credentials must end in time.
const CREDENTIALS_CONNECT_TIME: Duration = Duration::from_secs(2);

pub(super) struct Client {
    http: hookledger_outbound::Client,
    signer: Signer<Credential>,
    endpoint: String,
}

#[derive(Debug)]
struct CredentialsTransport(hookledger_outbound::Client);

impl HttpSend for CredentialsTransport {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        self.0.send(request).await.map_err(|failure| reqsign_core::Error::unexpected(failure.to_string()))
    }
}

/// From `sqs.<region>.amazonaws.com`, the forms for FIPS and VPC endpoints, and the older `<region>.queue.…`.
fn region_of(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    labels.windows(2).filter(|_| host.contains(".amazonaws.") || host.ends_with(".api.aws")).find_map(
        |pair| match *pair {
            ["sqs" | "sqs-fips", region] | [region, "queue"] => Some(region),
            _ => None,
        },
    )
}

impl Client {
    pub async fn new(access: &Access, region: Option<&str>) -> Result<Self> {
        // Only an operator makes a queue source, and a role's credentials come from a private address.
        let policy = Policy { allow_private: true, ..Policy::default() };
        let transport = Policy { connect_timeout: CREDENTIALS_CONNECT_TIME, ..policy.clone() };
        let context = Context::new()
            .with_env(OsEnv)
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(TokioFileRead)
            .with_command_execute(TokioCommandExecute)
            .with_http_send(CredentialsTransport(hookledger_outbound::Client::new(transport)?));
        let region = match region.or_else(|| region_of(access.url.host_str()?)) {
            Some(region) => Some(region.to_owned()),
            None => SharedConfig::new().resolve_region(&context).await?,
        };
        let region = region.ok_or(Failure::new("the URL names no region: set `region` or AWS_REGION"))?;
        let policy = Policy { ca_pem: access.ca.clone(), timeout: ANSWER_TIME, max_response: RESPONSE_BYTES, ..policy };
        Ok(Self {
            http: hookledger_outbound::Client::new(policy)?,
            signer: Signer::new(context, DefaultCredentialProvider::new(), RequestSigner::new("sqs", &region)),
            endpoint: access.url.join("/")?.into(),
        })
    }

    /// It changes as a role's credentials are renewed.
    pub async fn access_key_id(&self) -> Result<String> {
        let credential = self.signer.credential_for(None).await;
        Ok(credential.map_err(|error| Failure::new(format_args!("no AWS credentials: {error}")))?.access_key_id)
    }

    pub async fn call<T: DeserializeOwned>(&self, action: &str, input: Value) -> Result<T> {
        let body = Bytes::from(input.to_string());
        let request = http::Request::post(&self.endpoint)
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .header("x-amz-content-sha256", hex_sha256(&RustCryptoProvider::new(), &body)?);
        let (mut head, ()) = request.body(())?.into_parts();
        self.signer.sign(&mut head, None).await?;
        let response = self.http.send(http::Request::from_parts(head, body)).await?;
        let status = response.status();
        if !status.is_success() {
            // Its message may quote the URL or the signed request, so only its kind is passed on.
            let error: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            let kind = error["__type"].as_str().and_then(|kind| kind.rsplit('#').next()).unwrap_or_default();
            return Err(Failure::new(format!("SQS answered {action} with {status} {kind}").trim_end()));
        }
        let is_whole = response.extensions().get::<Truncated>().is_none();
        let output = serde_json::from_slice(response.body()).ok().filter(|_| is_whole);
        output.ok_or_else(|| Failure::new(format_args!("the answer to {action} cannot be read")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_each_form_of_host() {
        for host in [
            "sqs.eu-west-1.amazonaws.com",
            "sqs.eu-west-1.api.aws",
            "sqs-fips.eu-west-1.amazonaws.com",
            "eu-west-1.queue.amazonaws.com",
            "vpce-1a2b.sqs.eu-west-1.vpce.amazonaws.com",
        ] {
            assert_eq!(region_of(host), Some("eu-west-1"), "{host}");
        }
        assert_eq!([region_of("127.0.0.1"), region_of("sqs.example.com")], [None, None]);
    }
}
