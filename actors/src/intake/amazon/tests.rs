//! A real gateway whose requests to Amazon are answered here, so that none leaves the process.

use hookledger_schemas::settings::Source;
use hookledger_store::{EmbeddedOptions, EmbeddedStore, Keyring};
use tempfile::TempDir;

use super::*;
use crate::configuration::{Prepared, Resolver};
use crate::intake::{Inbound, Reception};
use crate::{Gateway, Ledger};

const CERTIFICATE: &str = include_str!("../../../../providers/tests/sns/certificate.pem");
const NOTIFICATION: &str = include_str!("../../../../providers/tests/sns/notification.json");
const CONFIRMATION: &str = include_str!("../../../../providers/tests/sns/confirmation.json");
const SERIAL: &str = "0123456789abcdef0123456789abcdef";

struct Scene {
    gateway: Arc<Gateway>,
    fetched: Arc<Mutex<Vec<String>>>,
    _folder: TempDir,
}

impl Scene {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (store, _) = EmbeddedStore::open(&folder.path().join("log"), EmbeddedOptions::default()).unwrap();
        let projections = folder.path().join("projections");
        let ledger = Ledger::open(Arc::new(store), Keyring::generate(), &projections, Some("test"), &mut |_| {});
        let (gateway, fetched) = (Gateway::start(ledger.unwrap()).await.unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let seen = fetched.clone();
        let answer: Fetch = Box::new(move |url| {
            let is_there = url.contains(SERIAL) || url.contains("ConfirmSubscription");
            seen.lock().push(url);
            Box::pin(async move {
                tokio::task::yield_now().await;
                if is_there { Ok(CERTIFICATE.into()) } else { Err(Error::unavailable("404")) }
            })
        });
        assert!(gateway.verifiers.amazon.fetch.set(answer).is_ok());
        let source = |name| {
            let topic = Some(Box::new("arn:aws:sns:eu-west-1:123456789012:orders".into()));
            let source = Source { topic, tolerance: Some(Span::days(36_500)), ..Source::new("sns", "default") };
            Prepared::source(name, source, &Resolver::NONE, None).unwrap()
        };
        gateway.declare(vec![source("one"), source("two")], Default::default()).await.unwrap();
        Self { gateway, fetched, _folder: folder }
    }

    async fn post(&self, source: &str, body: String) -> &'static str {
        let inbound = Inbound {
            source: source.into(),
            method: http::Method::POST,
            url: String::new(),
            headers: Default::default(),
            body: body.into(),
            is_body_from_query: false,
            address: [127, 0, 0, 1].into(),
            traceparent: None,
            room: Box::new(()),
        };
        match self.gateway.receive(self.gateway.door(source, &inbound.headers).unwrap(), inbound).await {
            Ok(Reception::Stored { is_duplicate: false, .. }) => "stored",
            Ok(Reception::Stored { .. }) => "duplicate",
            Ok(Reception::Handshake(_)) => "handshake",
            Ok(Reception::Refused(rejection)) => rejection.reason,
            Err(_) => "unavailable",
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_is_fetched_once_however_many_want_it() {
    let scene = Scene::new().await;
    let answers = futures_util::future::join_all((0..30).map(|_| scene.post("one", NOTIFICATION.into()))).await;
    let count = |wanted| answers.iter().filter(|answer| **answer == wanted).count();
    assert_eq!((count("stored"), count("duplicate"), scene.fetched.lock().len()), (1, 29, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_fetched_for_another_topic_or_host_and_only_a_verified_subscription_is_confirmed() {
    let scene = Scene::new().await;
    assert_eq!(scene.post("one", CONFIRMATION.replace(":orders", ":theirs")).await, "wrong_topic");
    assert_eq!(scene.post("one", CONFIRMATION.replace("amazonaws.com", "example.com")).await, "untrusted_url");
    assert_eq!(scene.fetched.lock().len(), 0);
    assert_eq!(scene.post("one", CONFIRMATION.replace("abc123", "abc124")).await, "wrong_signature");
    assert_eq!(scene.fetched.lock().len(), 1);
    assert_eq!(scene.post("one", CONFIRMATION.into()).await, "handshake");
    assert!(scene.fetched.lock()[1].ends_with("/?Action=ConfirmSubscription&Token=abc123"));
}

#[tokio::test(flavor = "multi_thread")]
async fn made_up_certificates_are_fetched_at_a_bounded_rate_and_starve_no_other_source() {
    let (scene, began) = (Scene::new().await, clock::now());
    for serial in 0..200 {
        assert_eq!(scene.post("one", NOTIFICATION.replace(SERIAL, &serial.to_string())).await, "unavailable");
    }
    let allowed = (FETCH_BURST.0 + (clock::now() - began).0).div_ceil(1000);
    assert!((10..=allowed).contains(&(scene.fetched.lock().len() as u64)));
    assert!(scene.gateway.verifiers.amazon.certificates.lock().len() <= 1);
    assert_eq!(scene.post("two", NOTIFICATION.into()).await, "stored");
    assert_eq!(scene.post("one", NOTIFICATION.into()).await, "stored");
}
