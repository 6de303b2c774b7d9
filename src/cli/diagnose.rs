//! `hookledger diagnose`: checks one captured request as the gateway would, with no gateway and no network.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hookledger_actors::clock;
use hookledger_actors::configuration::{as_meant, provider_for, provider_settings};
use hookledger_providers::{Provider, Request, Secret, Settings, Verdict};
use hookledger_schemas::settings::{Several, Source};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::output::{self, Format, Table, plain};
use super::{bad_usage, send};

#[derive(clap::Args)]
pub struct Options {
    /// JSON with provider, secret, method, url, headers, body_base64 or body, now, and any of the source's settings;
    /// - is standard input
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(Deserialize)]
struct Capture {
    secret: Option<Several<String>>,
    /// Secrets that the source used to have, for the hint.
    previous_secret: Option<Several<String>>,
    verify_token: Option<String>,
    method: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Several<String>>,
    body_base64: Option<String>,
    body: Option<String>,
    /// In seconds.
    now: Option<f64>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let diagnosis =
        send::read(&options.file).and_then(|text| diagnose(&text).context(options.file.display().to_string()));
    let diagnosis = diagnosis.map_err(|error| bad_usage(format_args!("{error:#}")))?;
    if options.format.json {
        output::json(&diagnosis)?;
    } else {
        let mut table = Table::default();
        for name in
            ["valid", "reason", "hint", "trust_mode", "verify_detail", "external_id", "event_type", "action", "reply"]
        {
            if !diagnosis[name].is_null() {
                table.add([name.replace('_', " "), plain(&diagnosis[name])]);
            }
        }
        table.print()?;
    }
    ensure!(diagnosis["valid"] == true, "the request would be refused");
    Ok(())
}

fn diagnose(text: &[u8]) -> anyhow::Result<Value> {
    let text =
        str::from_utf8(text).ok().context("it is not UTF-8; save it as that, with a binary body in body_base64")?;
    let capture: Capture = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .context("it is not the JSON that --help describes")?;
    let (headers, body) = (capture.headers()?, capture.body()?);
    let (provider, source) = capture.source(&headers)?;
    let method: Method = capture.method.as_deref().unwrap_or("POST").to_ascii_uppercase().parse().context("method")?;
    let request =
        Request { method: &method, url: capture.url.as_deref().unwrap_or_default(), headers: &headers, body: &body };

    let secret = |text: &String| Secret::new(as_meant(text));
    let [secrets, former] = [&capture.secret, &capture.previous_secret]
        .map(|texts| texts.iter().flat_map(|texts| &texts.0).map(secret).collect::<Vec<_>>());
    let verify_token = capture.verify_token.as_ref().map(secret);
    let settings =
        Settings { secrets: &secrets, verify_token: verify_token.as_ref(), ..provider_settings(provider, &source)? };
    match provider.key_url(&request, &settings) {
        Some(Ok(url)) if secrets.is_empty() => bail!("secret: give the certificate, which is at {url}"),
        None if secrets.is_empty() && provider.takes_secret() => bail!("secret: give the source's secret"),
        _ => {}
    }

    let now = capture.now.map_or(clock::now().seconds(), |seconds| seconds as i64);
    let refused = |reason: &str, hint: String| json!({"valid": false, "reason": reason, "hint": hint, "external_id": null, "event_type": null});
    let (reply, verified) = match provider.verify(&request, &settings, now) {
        Ok(_) if !provider.takes(&method) => {
            return Ok(refused(
                "method_not_allowed",
                format!("The provider `{}` does not use this method.", provider.name),
            ));
        }
        Ok(Verdict::Delivery(verified)) => (None, verified),
        Ok(Verdict::Handshake(reply, verified)) => (Some(reply), verified),
        Err(refusal) => {
            let mut hint = provider.explain(refusal, &request, &settings, &former, now);
            let unfit = secrets.iter().find_map(|secret| provider.check_secret(&settings.options, secret).err());
            hint.extend(unfit.map(|cause| format!(" The secret {cause}.")));
            return Ok(refused(refusal.code(), hint));
        }
    };
    let reply = reply.map(|reply| {
        let mut headers = BTreeMap::from_iter(reply.headers);
        json!({"status": reply.status, "content_type": headers.remove("content-type"), "headers": headers, "body": reply.body})
    });
    let is_checked = !verified.verify_detail.is_empty();
    Ok(json!({
        "valid": true,
        "reason": null,
        "hint": null,
        "external_id": verified.external_id,
        "event_type": verified.event_type,
        "action": verified.action,
        "trust_mode": is_checked.then(|| verified.trust.word()),
        "verify_detail": is_checked.then_some(verified.verify_detail),
        "reply": reply,
    }))
}

impl Capture {
    fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, values) in &self.headers {
            let parsed: HeaderName = name.parse().with_context(|| format!("headers: {name:?}"))?;
            for value in &values.0 {
                headers.append(&parsed, HeaderValue::from_str(value).with_context(|| format!("headers: {name}"))?);
            }
        }
        Ok(headers)
    }

    fn body(&self) -> anyhow::Result<Vec<u8>> {
        match (&self.body_base64, &self.body) {
            (Some(_), Some(_)) => bail!("give body_base64 or body, not both"),
            (Some(digits), None) => {
                BASE64_STANDARD.decode(digits.split_whitespace().collect::<String>()).context("body_base64")
            }
            (None, text) => Ok(text.clone().unwrap_or_default().into()),
        }
    }

    /// Keys that are none of the provider's settings are notes on the capture.
    fn source(&self, headers: &HeaderMap) -> anyhow::Result<(&'static Provider, Source)> {
        let name = self
            .others
            .get("provider")
            .and_then(Value::as_str)
            .context("provider: name one")?
            .trim()
            .to_ascii_lowercase();
        let provider = provider_for(&name, headers)?;
        let mut settings = self.others.clone();
        settings.retain(|key, _| {
            [provider.settings, &["provider", "tolerance", "max_body"]].concat().contains(&key.as_str())
        });
        Ok((provider, serde_path_to_error::deserialize(Value::from(settings))?))
    }
}
