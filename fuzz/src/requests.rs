//! Requests to every provider. An input is a source's number, then a method, a URL and headers on a line each, a
//! blank line and the body.

use std::sync::LazyLock;

use hookledger_providers::*;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::{Seeds, first_line};

const NOW: i64 = 1_800_000_000;
const URL: &str = "https://hooks.example.com/webhook/in";
const MAX_INFLATED: usize = 64 << 10;
/// Text, hex and base64 at once, so that it suits any provider.
const KEY: &str = "00112233445566778899aabbccddeeff";
const OTHER_KEY: &str = "ffeeddccbbaa99887766554433221100";
/// The curve's base point, as SendGrid shows a key. Nothing is signed for it.
const P256_KEY: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEaxfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpZP40Li/hp/m47n60p8D54W\
    K84zV2sxXs7LtkBoN79R9Q==";
const GIVEN_SCHEME: [(&str, &str); 5] = [
    ("header", "x-proof"),
    ("prefix", "v1="),
    ("timestamp_prefix", "t="),
    ("signed_text", "{method}{url}{timestamp}{/id}{body}"),
    ("id_pointer", "/id"),
];

struct Source {
    provider: &'static Provider,
    options: Options<'static>,
    secrets: [Secret; 1],
    genuine: Message,
}

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| all().iter().map(Source::new).collect());
static OTHER_SECRETS: LazyLock<[Secret; 1]> = LazyLock::new(|| [Secret::new(OTHER_KEY)]);

impl Source {
    fn new(provider: &'static Provider) -> Self {
        let given: &[_] = match provider.name {
            "hmac" => &GIVEN_SCHEME,
            "sns" => &[("topic", "arn:aws:sns:eu-west-1:123456789012:orders")],
            _ => &[],
        };
        let options = provider.options(given.iter().copied()).unwrap();
        let mut genuine = Message { url: URL.into(), ..provider.sample(&options, None, "id-1", None) };
        let mut set = |name: &'static str, value: String| genuine.headers.insert(name, value.parse().unwrap());
        let secret = match provider.name {
            "discord" => {
                let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
                set("x-signature-timestamp", NOW.to_string());
                set(
                    "x-signature-ed25519",
                    hex::encode(pair.sign(&[NOW.to_string().as_bytes(), &genuine.body].concat())),
                );
                hex::encode(pair.public_key())
            }
            "sendgrid" => {
                set("x-twilio-email-event-webhook-timestamp", NOW.to_string());
                set("x-twilio-email-event-webhook-signature", "MAYCAQECAQE=".into());
                P256_KEY.into()
            }
            "sns" => {
                genuine.body = include_bytes!("../../providers/tests/sns/notification.json").into();
                include_str!("../../providers/tests/sns/certificate.pem").into()
            }
            _ => KEY.into(),
        };
        let source = Self { provider, options, secrets: [Secret::new(&secret)], genuine };
        Self { genuine: source.signed(source.genuine.clone()).unwrap_or(source.genuine.clone()), ..source }
    }

    fn settings(&self) -> Settings<'_> {
        Settings {
            secrets: &self.secrets,
            verify_token: self.secrets.first(),
            max_inflated: MAX_INFLATED,
            wants_account: true,
            options: self.options,
            ..Settings::default()
        }
    }

    fn signed(&self, mut message: Message) -> Option<Message> {
        self.provider.sign(&mut message, &self.settings(), NOW).ok().map(|()| message)
    }

    /// Everything that the gateway asks about a request. Gives the trust of one that is accepted.
    fn take(&self, request: &Request) -> Result<Trust, Refusal> {
        let (provider, settings) = (self.provider, self.settings());
        provider.key_url(request, &settings);
        let redact = provider.redactor(&self.options);
        request.headers.iter().for_each(|(name, value)| _ = redact(name.as_str(), value.as_bytes()));
        let stored = redact_query(request.query());
        assert!(!stored.split('&').any(|pair| pair.strip_prefix("token=").is_some_and(|token| token != REDACTED)));

        let verdict = provider.verify(request, &settings, NOW);
        let verdict = verdict.inspect_err(|refusal| {
            assert!(!provider.explain(*refusal, request, &settings, &*OTHER_SECRETS, NOW).is_empty());
        });
        let (Verdict::Delivery(verified) | Verdict::Handshake(_, verified)) = verdict?;
        assert!([verified.event_type, verified.action].iter().flatten().all(|label| is_label(label)));
        assert_ne!(verified.external_id.as_deref(), Some(""));
        provider.acknowledge.map(|acknowledge| acknowledge(request.body));
        Ok(verified.trust)
    }

    /// Providers that sign fields accept other spellings of the same fields.
    fn signs_bytes(&self) -> bool {
        !["adyen", "sns"].contains(&self.provider.name)
    }
}

pub fn seeds() -> Seeds {
    let mut seeds = Seeds::new();
    for (number, source) in SOURCES.iter().enumerate() {
        let form = source.provider.sample(&source.options, None, "id-1", Some(b"payload=%7B%22a%22%3A1%7D".into()));
        let Message { url, headers, body } = &source.genuine;
        let asking = format!("{url}?hub.mode=subscribe&hub.verify_token={KEY}&hub.challenge=1&challenge=1&payload=1");
        let variants = [
            ("POST", url, headers, &body[..]),
            ("POST", url, &form.headers, &form.body),
            ("GET", &asking, headers, &[]),
        ];
        for (method, url, headers, body) in variants {
            let lines: String =
                headers.iter().map(|(name, value)| format!("{name}:{}\n", value.to_str().unwrap())).collect();
            seeds.push([&[number as u8], format!("{method}\n{url}\n{lines}\n").as_bytes(), body].concat());
        }
    }
    seeds
}

fn parse(input: &[u8]) -> Option<(&'static Source, Method, Message)> {
    let (number, rest) = input.split_first()?;
    let (method, rest) = first_line(rest);
    let (url, mut rest) = first_line(rest);
    let mut headers = HeaderMap::new();
    loop {
        let line;
        (line, rest) = first_line(rest);
        let Some(colon) = line.iter().position(|byte| *byte == b':') else { break };
        headers.append(HeaderName::from_bytes(&line[..colon]).ok()?, HeaderValue::from_bytes(&line[colon + 1..]).ok()?);
    }
    let message = Message { url: str::from_utf8(url).ok()?.into(), headers, body: rest.into() };
    Some((SOURCES.get(usize::from(*number))?, Method::from_bytes(method).ok()?, message))
}

pub fn check(input: &[u8]) {
    let Some((source, method, message)) = parse(input) else { return };
    let (provider, name) = (source.provider, source.provider.name);

    let request = Request { method: &method, ..message.request() };
    if source.take(&request) == Ok(Trust::Signed) && source.signs_bytes() {
        assert!(message.body == source.genuine.body, "{name} took a changed body as signed");
    }
    if let Ok(Verdict::Delivery(_)) = provider.verify(&request, &Settings { secrets: &[], ..source.settings() }, NOW) {
        assert_eq!(name, "open", "a delivery passed without a secret");
    }

    // Signed afresh, any headers and any body reach what is read after the check.
    let plain =
        Message { url: URL.into(), ..provider.sample(&source.options, None, "id-1", Some(message.body.clone())) };
    source.signed(message).map(|signed| source.take(&signed.request()));
    if let Some(signed) = source.signed(plain) {
        let refusal = source.take(&signed.request()).err();
        let is_about_proof = matches!(refusal, Some(Refusal::WrongSignature | Refusal::WrongToken));
        assert!(!is_about_proof, "{name} refuses what it signed: {refusal:?}");
    }
}
