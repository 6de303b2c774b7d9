use std::io::Write;

use hmac::{Hmac, KeyInit, Mac};
use hookledger_providers::{Refusal, Request, Secret, Settings, Verdict, Verified, find};
use http::{HeaderMap, HeaderName, HeaderValue};
use proptest::test_runner::{Config, RngSeed};
use sha2::Sha256;

pub const NOW: i64 = 1_800_000_000;
pub const SECRET: &str = "a test secret";
pub const FORM: &str = "Application/X-WWW-Form-Urlencoded; charset=utf-8";
pub const MAX_INFLATED: usize = 4096;

/// One request to one source.
#[derive(Clone)]
pub struct Case {
    pub provider: String,
    pub headers: HeaderMap,
    pub query: String,
    pub body: Vec<u8>,
    pub secrets: Vec<Secret>,
    pub settings: Settings<'static>,
    pub now: i64,
}

impl Case {
    pub fn new(provider: &str, body: impl AsRef<[u8]>) -> Case {
        Case {
            provider: provider.to_owned(),
            headers: HeaderMap::new(),
            query: String::new(),
            body: body.as_ref().to_vec(),
            secrets: vec![Secret::new(SECRET)],
            settings: Settings {
                secrets: &[],
                tolerance_seconds: None,
                max_inflated: MAX_INFLATED,
                id_header: None,
                id_pointer: None,
                wants_account: true,
            },
            now: NOW,
        }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Case {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub fn signed(mut self) -> Case {
        let content_type = self.headers.get("content-type").map(|value| value.to_str().unwrap());
        let headers = find(&self.provider).unwrap().sign(&self.secrets, content_type, &self.body, NOW);
        self.headers.extend(headers);
        self
    }

    pub fn verify(&self) -> Result<Verdict, Refusal> {
        let request = Request { headers: &self.headers, query: &self.query, body: &self.body };
        find(&self.provider).unwrap().verify(&request, &Settings { secrets: &self.secrets, ..self.settings }, self.now)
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
