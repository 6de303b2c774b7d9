use std::io::Write;

use hmac::{Hmac, KeyInit, Mac};
use hookledger_providers::{Message, Provider, Refusal, Request, Secret, Settings, Verdict, Verified, find};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use proptest::test_runner::{Config, RngSeed};
use sha2::Sha256;

pub const NOW: i64 = 1_800_000_000;
pub const SECRET: &str = "a test secret";
pub const URL: &str = "https://hooks.example.com/webhook/in";
pub const SNS_TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:orders";
/// Our own. The messages beside it were signed with its key, and Amazon's `sns-validator` accepts them.
pub const SNS_CERTIFICATE: &str = include_str!("../sns/certificate.pem");
pub const FORM: &str = "Application/X-WWW-Form-Urlencoded; charset=utf-8";
pub const MAX_INFLATED: usize = 4096;

/// One request to one source.
#[derive(Clone)]
pub struct Case {
    pub provider: String,
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub secrets: Vec<Secret>,
    pub options: Vec<(&'static str, &'static str)>,
    pub settings: Settings<'static>,
    pub now: i64,
}

impl Case {
    pub fn new(provider: &str, body: impl AsRef<[u8]>) -> Case {
        Case {
            provider: provider.to_owned(),
            method: Method::POST,
            url: URL.into(),
            headers: HeaderMap::new(),
            body: body.as_ref().to_vec(),
            secrets: vec![Secret::new(SECRET)],
            options: Vec::new(),
            settings: Settings { max_inflated: MAX_INFLATED, wants_account: true, ..Settings::default() },
            now: NOW,
        }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Case {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub fn secret(self, text: &str) -> Case {
        Case { secrets: vec![Secret::new(text)], ..self }
    }

    pub fn options(self, options: &[(&'static str, &'static str)]) -> Case {
        Case { options: options.into(), ..self }
    }

    pub fn url(self, url: &str) -> Case {
        Case { url: url.into(), ..self }
    }

    pub fn row(&self) -> &'static Provider {
        find(&self.provider).unwrap()
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings { secrets: &self.secrets, options: self.row().options(self.options.clone()).unwrap(), ..self.settings }
    }

    pub fn request(&self) -> Request<'_> {
        Request { method: &self.method, url: &self.url, headers: &self.headers, body: &self.body }
    }

    #[track_caller]
    pub fn signed(self) -> Case {
        let mut message = Message { url: self.url.clone(), headers: self.headers.clone(), body: self.body.clone() };
        self.row().sign(&mut message, &self.settings(), NOW).unwrap();
        Case { url: message.url, headers: message.headers, body: message.body, ..self }
    }

    pub fn verify(&self) -> Result<Verdict, Refusal> {
        self.row().verify(&self.request(), &self.settings(), self.now)
    }

    #[track_caller]
    pub fn hint(&self) -> String {
        self.row().explain(
            self.refusal().unwrap(),
            &self.request(),
            &self.settings(),
            &[Secret::new("former")],
            self.now,
        )
    }

    /// The body of a handshake's reply.
    #[track_caller]
    pub fn answer(&self) -> Result<String, Refusal> {
        match self.verify()? {
            Verdict::Handshake(reply, _) => Ok(reply.body),
            other => panic!("{}: expected a handshake, got {other:?}", self.provider),
        }
    }

    #[track_caller]
    pub fn delivery(&self) -> Verified {
        match self.verify() {
            Ok(Verdict::Delivery(verified)) => verified,
            other => panic!("{}: expected a delivery, got {other:?}", self.provider),
        }
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.verify().err()
    }
}

pub fn hex_hmac(text: impl AsRef<[u8]>) -> String {
    hex::encode(Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(text).finalize().into_bytes())
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
