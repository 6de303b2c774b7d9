//! `hookledger send`

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use hookledger_actors::clock;
use hookledger_actors::configuration::{as_meant, provider_settings};
use hookledger_outbound::{Category, Client, Failure, Truncated};
use hookledger_providers::{self as providers, CannotSign, Message, Provider, Secret, Settings};
use hookledger_schemas::settings::{BUILT_IN_SOURCES, Source};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, Uri};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::bad_usage;
use super::client::{self, RETRY_PAUSE, TIMEOUT};
use super::output::{self, Format, printable};
use crate::arguments;
use crate::config::{ConfigArgument, read_secret, secret_variable};

const DEFAULT_PROVIDER: &str = "github";
const START_WAIT: Duration = Duration::from_secs(2);
/// How much is shown of an answer that is not the gateway's, which may be a whole page.
const SHOWN_CHARACTERS: usize = 500;

#[derive(clap::Args)]
pub struct Options {
    /// A source of the local gateway, or any URL [default: github, or the file's only source]
    #[arg(value_name = "SOURCE|URL", value_parser = destination)]
    destination: Option<Destination>,
    /// Sign as this provider [default: the source's]
    #[arg(long, value_parser = provider)]
    provider: Option<&'static Provider>,
    /// The secret [default: the source's]. Other users can see an argument, so prefer the variable or a file
    #[arg(long, env = "HOOKLEDGER_SECRET", hide_env_values = true)]
    secret: Option<SecretString>,
    /// Read the secret from this file
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// The event type, such as pull_request
    #[arg(long, value_name = "TYPE", value_parser = label)]
    event: Option<String>,
    /// The sender's id for it; the same id again is a duplicate [default: a new one]
    #[arg(long, value_parser = label)]
    id: Option<String>,
    /// Send these bytes in place of a sample; - is standard input
    #[arg(long, short)]
    file: Option<PathBuf>,
    /// The body's content type [default: JSON, or a form where the provider sends one]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<HeaderValue>,
    /// The gateway's address for webhooks
    #[arg(long, env = "HOOKLEDGER_INGRESS", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    #[arg(value_parser = client::address)]
    ingress: Uri,
    #[command(flatten)]
    config: ConfigArgument,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone)]
enum Destination {
    Source(String),
    Url(Uri),
}

fn destination(text: &str) -> anyhow::Result<Destination> {
    if text.contains(':') {
        return client::address(text).map(Destination::Url);
    }
    let is_a_file = text.contains('/') || (text.contains('.') && Path::new(text).is_file());
    ensure!(!is_a_file, "a file to send comes after --file, and a URL begins with https:// or http://");
    let parts: Result<Vec<_>, _> = text.splitn(2, '.').map(arguments::name).collect();
    Ok(Destination::Source(parts.map_err(anyhow::Error::msg)?.join(".")))
}

fn provider(name: &str) -> Result<&'static Provider, &'static str> {
    providers::find(&name.to_ascii_lowercase()).ok_or("there is no such provider; `hookledger providers` lists them")
}

fn label(text: &str) -> Result<String, &'static str> {
    let fits = !text.is_empty() && !text.contains(char::is_control);
    fits.then(|| text.into()).ok_or("it must not be empty or hold a control character")
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut declared = options.config.sources()?;
    let name = match &options.destination {
        Some(Destination::Source(name)) => Some(name.clone()),
        Some(Destination::Url(url)) => {
            url.path().trim_end_matches('/').rsplit_once("/webhook/").map(|(_, name)| name.to_ascii_lowercase())
        }
        None => Some(options.likeliest_source(declared.iter().map(|(name, (source, _))| (name, source)))?),
    };
    let (source, own_secret) = name.as_ref().and_then(|name| declared.remove(name)).unzip();
    let provider = options.provider(name.as_deref(), source.as_ref())?;
    let source = source.filter(|source| source.provider.eq_ignore_ascii_case(provider.name)).unwrap_or_default();
    let cannot_sign = |cause| anyhow!("cannot sign as {}: {cause}", provider.name);
    ensure!(!provider.is_asymmetric(), cannot_sign(CannotSign::NoPrivateKey));
    let secret = provider.takes_secret().then(|| options.secret(provider, name.as_deref(), own_secret)).transpose()?;
    let settings = Settings { secrets: secret.as_slice(), ..provider_settings(provider, &source)? };

    let local = name.unwrap_or_default();
    let url = match &options.destination {
        Some(Destination::Url(url)) => url.clone(),
        _ => {
            let base = options.ingress.to_string();
            client::address(&format!("{}/webhook/{local}", base.trim_end_matches('/')))?
        }
    };
    let url = url.to_string();
    // The query is left out, since it may hold a token.
    let (shown, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    // The local gateway checks a signed URL against its public one, however it is reached.
    let public = match options.destination {
        Some(Destination::Url(_)) => None,
        _ => source.public_url.clone().or(options.config.public_url()?.map(|base| format!("{base}/webhook/{local}"))),
    };
    let signed_url = public.as_deref().unwrap_or(shown);
    let mut message = Message { url: format!("{signed_url}{query}"), ..options.request(provider, &settings)? };
    provider.sign(&mut message, &settings, clock::now().seconds()).map_err(cannot_sign)?;
    let url = format!("{shown}{}", &message.url[signed_url.len()..]).parse()?;
    let sent = post(client::post(url, message.headers, message.body.into()), &client::http_client(TIMEOUT)?).await;
    let response = sent.map_err(|failure| match options.destination {
        Some(Destination::Url(_)) => anyhow!("cannot post to {shown}: {}", failure.category),
        _ => {
            anyhow!("cannot post to {shown}: {}. Is `hookledger serve` running, and --ingress right?", failure.category)
        }
    })?;
    report(shown, &response, options.format)
}

/// Gives a gateway that was started a moment ago, as by `hookledger serve &`, time to listen.
async fn post(request: Request<Bytes>, client: &Client) -> Result<Response<Bytes>, Failure> {
    let deadline = Instant::now() + START_WAIT;
    loop {
        match client.send(request.clone()).await {
            Err(Failure { category: Category::Connect, maybe_delivered: false }) if Instant::now() < deadline => {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            sent => return sent,
        }
    }
}

impl Options {
    fn likeliest_source<'a>(&self, declared: impl Iterator<Item = (&'a String, &'a Source)>) -> anyhow::Result<String> {
        let usual = self.provider.map_or(DEFAULT_PROVIDER, |provider| provider.name);
        let fits = |source: &Source| self.provider.is_none() || source.provider.eq_ignore_ascii_case(usual);
        let names: Vec<_> = declared.filter(|(_, source)| fits(source)).map(|(name, _)| name.as_str()).collect();
        let is_there = names.contains(&usual) || std::env::var_os(secret_variable(usual)).is_some();
        match names[..] {
            [only] if !is_there => Ok(only.into()),
            [_, _, ..] if !is_there => Err(bad_usage(format_args!("name a source: {}", names.join(", ")))),
            _ => Ok(usual.into()),
        }
    }

    fn provider(&self, name: Option<&str>, source: Option<&Source>) -> anyhow::Result<&'static Provider> {
        let found = match (self.provider, source, name) {
            (Some(given), ..) => Ok(given),
            (_, Some(source), _) => provider(&source.provider).or(provider(DEFAULT_PROVIDER)),
            (_, None, name) => provider(name.unwrap_or(DEFAULT_PROVIDER)),
        };
        found.map_err(|_| {
            let name = name.unwrap_or_default();
            anyhow!("the configuration file declares no source {name}; for another, give --provider and its secret")
        })
    }

    /// `own` is what the file says, if it declares the source.
    fn secret(
        &self,
        provider: &Provider,
        name: Option<&str>,
        own: Option<Result<SecretString, String>>,
    ) -> anyhow::Result<Secret> {
        let is_built_in = BUILT_IN_SOURCES.contains(&provider.name) && name.is_none_or(|name| name == provider.name);
        let found = match (&self.secret_file, &self.secret, own) {
            (Some(file), ..) => Ok(read_secret(if file == "-" { Path::new("/dev/stdin") } else { file })?),
            (_, Some(given), _) => Ok(given.clone()),
            (.., Some(own)) => own,
            _ if is_built_in => {
                let variable = secret_variable(provider.name);
                std::env::var(&variable).map(SecretString::from).map_err(|_| format!("{variable} is not set"))
            }
            _ => Err("the configuration file has none for it".into()),
        };
        let text = found.map_err(|cause| {
            anyhow!("there is no secret to sign with: {cause}. HOOKLEDGER_SECRET or --secret-file also gives one")
        })?;
        let text = as_meant(text.expose_secret());
        ensure!(!text.trim().is_empty(), "the secret is empty");
        Ok(Secret::new(text))
    }

    fn request(&self, provider: &Provider, settings: &Settings) -> anyhow::Result<Message> {
        let sample =
            |event, id| provider.sample(&settings.options, Some(event), id, self.file.as_ref().map(|_| Vec::new()));
        for (option, value, other) in [("event", &self.event, sample("b", "a")), ("id", &self.id, sample("a", "b"))] {
            if value.is_some() && other == sample("a", "a") {
                let name = provider.name;
                return Err(bad_usage(format_args!("--{option} would change nothing: {name} has no header for it")));
            }
        }
        let id = self.id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let body = self.file.as_deref().map(read).transpose()?;
        let mut message = provider.sample(&settings.options, self.event.as_deref(), &id, body);
        message.headers.extend(self.content_type.clone().map(|value| (CONTENT_TYPE, value)));
        Ok(message)
    }
}

pub(super) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    if path != "-" {
        return std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

fn report(url: &str, response: &Response<Bytes>, format: Format) -> anyhow::Result<()> {
    let (status, body) = (response.status(), String::from_utf8_lossy(response.body()));
    ensure!(response.extensions().get::<Truncated>().is_none(), "{url} answered {status}, and then broke off");
    let answer: Value = serde_json::from_str(&body).unwrap_or_default();
    let id = response.headers().get("hookledger-id").and_then(|id| id.to_str().ok());
    let printed = if format.json {
        let duplicate = &answer["duplicate"];
        output::json(&json!({"url": url, "status": status.as_u16(), "id": id, "duplicate": duplicate, "body": body}))
    } else {
        let said = match (id, answer["code"].as_str().zip(answer["detail"].as_str())) {
            (Some(id), _) if answer["duplicate"] == true => format!("a duplicate of {id}"),
            (Some(id), _) => format!("delivery {id}"),
            (None, Some((code, detail))) => format!("{code}: {detail}"),
            (None, None) => body.trim().chars().take(SHOWN_CHARACTERS).collect(),
        };
        output::line(format!("{status}  {}", printable(&said)).trim_end())
    };
    if !status.is_success() {
        let advice = match answer["code"].as_str() {
            Some("not_found") => "; webhooks go to /webhook/SOURCE at --ingress, and not to the admin address",
            Some(_) if status.is_client_error() => "; `hookledger rejections` says why",
            _ => "",
        };
        bail!("{url} did not take the webhook{advice}");
    }
    printed
}
