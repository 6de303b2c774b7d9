//! Logs, and the export of traces.

use std::io::IsTerminal;

use anyhow::{Context, bail};
use bytes::Bytes;
use hookledger_outbound::{Client, Policy};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::EnvFilter;

const DEFAULT_FILTER: &str = "warn,hookledger=info,ractor=off,kurrentdb=off";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// Logs go to standard error: as text on a terminal, and otherwise as one JSON object a line.
pub fn start_logs() -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(variable("HOOKLEDGER_LOG").as_deref().unwrap_or(DEFAULT_FILTER))
        .context("HOOKLEDGER_LOG")?;
    // Whatever is asked for: a broker's URL is a secret, and its reader says what went wrong.
    let silence = |filter: EnvFilter, target| anyhow::Ok(filter.add_directive(format!("{target}=off").parse()?));
    let filter = hookledger_brokers::LIBRARY_LOG_TARGETS.into_iter().try_fold(filter, silence)?;
    // Nor may rmcp speak: it quotes whole messages, and so payloads.
    let filter = silence(filter, "rmcp")?;
    let is_terminal = std::io::stderr().is_terminal();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match variable("HOOKLEDGER_LOG_FORMAT").as_deref().unwrap_or(if is_terminal { "text" } else { "json" }) {
        "text" => logs.with_ansi(is_terminal).init(),
        "json" => logs.json().flatten_event(true).with_current_span(false).with_span_list(false).init(),
        other => bail!("HOOKLEDGER_LOG_FORMAT is {other:?}; use text or json"),
    }
    // A panic's message may quote the payload that caused it.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(location = panic.location().map(ToString::to_string), "a thread panicked");
    }));
    Ok(())
}

/// Exports traces if the standard variables ask for it. Shutting the provider down sends what is left.
pub fn start_traces() -> anyhow::Result<Option<SdkTracerProvider>> {
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_ENDPOINT")).is_some();
    let is_asked_for = variable("OTEL_TRACES_EXPORTER").map_or(has_endpoint, |exporters| exporters.contains("otlp"));
    if !is_asked_for || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(None);
    }
    // Left to itself the library would default to JSON, which collectors need not accept.
    let asked = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let protocol = match asked.as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        // A cluster may ask every pod for gRPC, and webhooks matter more than traces.
        Some(protocol) => {
            tracing::error!(protocol, "traces are off: the OTLP protocol must be http/protobuf or http/json");
            return Ok(None);
        }
    };
    let client = Client::new(Policy { allow_private: true, ..Policy::default() })?;
    let transport = Transport { client, runtime: tokio::runtime::Handle::current() };
    let exporter = SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(transport);
    let exporter = exporter.build().context("the OTEL_* variables")?;
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("hookledger") };
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    opentelemetry::global::set_tracer_provider(provider.clone());
    hookledger_actors::trace::enable();
    Ok(Some(provider))
}

/// Lets the exporter, which has a thread of its own, use the one HTTP client.
struct Transport {
    client: Client,
    runtime: tokio::runtime::Handle,
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Transport")
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let client = self.client.clone();
        Ok(self.runtime.spawn(async move { client.send(request).await }).await??)
    }
}
