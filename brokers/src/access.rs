//! Where a broker is and how to get in. All of it is secret.

use hookledger_schemas::settings::{Broker, Invalid};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use url::Url;

const CAUSE_CHARS: usize = 300;

/// It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub struct Access {
    pub(crate) url: Url,
    /// PEM.
    pub(crate) ca: Option<String>,
    /// PEM, with its key.
    pub(crate) client_cert: Option<String>,
    /// A NATS credentials file or seed.
    pub(crate) secret: Option<String>,
}

pub(crate) fn left_out(broker: Broker) -> Invalid {
    Invalid::new("provider", format_args!("this hookledger was built without the Cargo feature `{broker}`"))
}

pub fn check_built_in(broker: Broker) -> Result<(), Invalid> {
    let features = [
        (Broker::Nats, cfg!(feature = "nats")),
        (Broker::Amqp, cfg!(feature = "amqp")),
        (Broker::Sqs, cfg!(feature = "sqs")),
    ];
    if features.contains(&(broker, false)) { Err(left_out(broker)) } else { Ok(()) }
}

impl Access {
    /// Checks what can be checked without the broker. No error repeats what it was given.
    pub fn new(
        broker: Broker,
        url: &str,
        ca: Option<&str>,
        client_cert: Option<&str>,
        secret: Option<&str>,
    ) -> Result<Self, Invalid> {
        check_built_in(broker)?;
        let [plain, secure] = match broker {
            Broker::Redis => ["redis", "rediss"],
            Broker::Nats => ["nats", "tls"],
            Broker::Amqp => ["amqp", "amqps"],
            Broker::Sqs => ["http", "https"],
        };
        let is_whole =
            |url: &Url| [plain, secure].contains(&url.scheme()) && url.has_host() && url.fragment().is_none();
        let url = Url::parse(url.trim()).ok().filter(is_whole).ok_or_else(|| {
            let cause = "with any of / ? # @ in a password percent-encoded";
            Invalid::new("url", format_args!("must be one URL that starts {plain}:// or {secure}://, {cause}"))
        })?;
        for (field, pem) in [("ca", ca), ("client_cert", client_cert)] {
            let cause = format_args!("needs a URL that starts {secure}://");
            Invalid::unless(pem.is_none() || url.scheme() == secure, field, cause)?;
        }
        let access = Self {
            url,
            ca: ca.map(unindented),
            client_cert: client_cert.map(unindented),
            secret: secret.map(unindented),
        };
        access.private_roots()?;
        access.client_identity()?;
        access.check_for(broker).map(|()| access)
    }

    fn check_for(&self, broker: Broker) -> Result<(), Invalid> {
        Invalid::unless(broker == Broker::Nats || self.secret.is_none(), "secret", "only a `nats` source has one")?;
        match broker {
            Broker::Redis => {
                let database = self.url.path().trim_matches('/');
                let is_database = database.is_empty() || database.parse::<u32>().is_ok();
                Invalid::unless(is_database, "url", "its path must be a database's number")
            }
            Broker::Sqs => {
                Invalid::unless(self.client_cert.is_none(), "client_cert", "SQS takes none")?;
                let has_no_user = self.url.username().is_empty() && self.url.password().is_none();
                Invalid::unless(has_no_user, "url", "SQS takes its credentials from the AWS variables, files or role")?;
                Invalid::unless(self.url.path().len() > 1, "url", "must be the queue's URL, which ends in its name")
            }
            Broker::Nats | Broker::Amqp => Ok(()),
        }
    }

    pub(crate) fn private_roots(&self) -> Result<Option<RootCertStore>, Invalid> {
        let Some(pem) = &self.ca else { return Ok(None) };
        let mut roots = RootCertStore::empty();
        let (_, unreadable) = roots.add_parsable_certificates(certificates("ca", pem)?);
        Invalid::unless(unreadable == 0, "ca", "holds a certificate that cannot be read").map(|()| Some(roots))
    }

    pub(crate) fn client_identity(
        &self,
    ) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>, Invalid> {
        let Some(pem) = &self.client_cert else { return Ok(None) };
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| Invalid::new("client_cert", "must hold the private key after the certificate, as PEM"))?;
        Ok(Some((certificates("client_cert", pem)?, key)))
    }

    /// The URL's user and password. A name that stands alone is a password or a token, so it is the second.
    pub(crate) fn login(&self) -> (Option<String>, Option<String>) {
        let decoded =
            |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned());
        match self.url.password() {
            Some(password) => (decoded(self.url.username()), decoded(password)),
            None => (None, decoded(self.url.username())),
        }
    }

    /// What a library or a broker said, without the parts of the URL that it may have quoted.
    pub(crate) fn scrubbed(&self, cause: &str) -> String {
        let password = self.login().1;
        let secrets = [Some(self.url.as_str()), self.url.password(), password.as_deref(), self.url.host_str()];
        let secrets = secrets.into_iter().flatten().filter(|secret| !secret.is_empty());
        let cause = secrets.fold(cause.to_owned(), |cause, secret| without(&cause, secret));
        cause.chars().map(|character| if character.is_control() { ' ' } else { character }).take(CAUSE_CHARS).collect()
    }
}

/// Only where it stands by itself: blanking a short password inside ordinary words would spell it out.
fn without(text: &str, secret: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        if !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            kept.extend([&text[from..at], "«redacted»"]);
            from = end;
        }
    }
    kept + &text[from..]
}

fn certificates(field: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    Invalid::unless(!found.is_empty(), field, "expected PEM text with a BEGIN CERTIFICATE line").map(|()| found)
}

/// PEM that was pasted into a configuration file is often indented.
fn unindented(pem: &str) -> String {
    pem.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

/// `<kind>: <name>`, for the permanent log. A name that may be a person's address is left out.
pub(crate) fn identity(kind: &str, name: &str) -> String {
    let is_plain = name.len() <= 128 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    format!("{kind}: {}", if is_plain { name } else { "«redacted»" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redis(url: &str) -> Result<Access, Invalid> {
        Access::new(Broker::Redis, url, None, None, None)
    }

    #[test]
    fn a_cause_loses_the_url_the_password_and_the_host() {
        let access = redis("redis://bot:p%40ss@cache.example:6380/1").unwrap();
        let said = "redis://bot:p%40ss@cache.example:6380/1 refused p@ss\nat \"cache.example\"";
        assert_eq!(access.scrubbed(said), "«redacted» refused «redacted» at \"«redacted»\"");
        assert_eq!(redis("redis://:e@h").unwrap().scrubbed("refused the e"), "refused the «redacted»");
    }

    #[test]
    fn a_name_that_stands_alone_is_a_password() {
        assert_eq!(redis("redis://hunter2@h").unwrap().login(), (None, Some("hunter2".into())));
        assert_eq!(redis("redis://:hunter2@h").unwrap().login(), (None, Some("hunter2".into())));
        assert_eq!(redis(" REDIS://a:b%2F@h\n").unwrap().login(), (Some("a".into()), Some("b/".into())));
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        for url in ["hunter2", "http://hunter2@h", "rediss://h#insecure", "redis://a:hunter2/x@h", "redis://h/hunter2"]
        {
            let refusal = redis(url).err().unwrap();
            assert!(refusal.field == "url" && !refusal.cause.contains("hunter2"), "{refusal}");
        }
    }

    #[test]
    fn an_address_is_no_identity() {
        assert_eq!(identity("redis acl", "deploy-bot"), "redis acl: deploy-bot");
        assert_eq!(identity("redis acl", "ann@example.com"), "redis acl: «redacted»");
    }
}
