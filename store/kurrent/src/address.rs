//! The connection string. The client quotes it in errors and does not decode passwords, so it never sees the login.

use eventstore::{ClientSettings, Credentials, NodePreference};
use hookledger_store::StoreError;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const DEFAULT_STREAM: &str = "hookledger";
/// The client pauses for this long even before its first try, by default for half a second.
const DISCOVERY_PAUSE: &str = "discoveryInterval=20";
/// The client only warns of any other, and a misspelt `stream` would open another ledger.
const CLIENT_PARAMETERS: [&str; 13] = [
    "connectionName",
    "defaultDeadline",
    "discoveryInterval",
    "gossipTimeout",
    "keepAliveInterval",
    "keepAliveTimeout",
    "maxDiscoverAttempts",
    "nodePreference",
    "tls",
    "tlsCaFile",
    "tlsVerifyCert",
    "userCertFile",
    "userKeyFile",
];

pub(crate) struct Address {
    pub settings: ClientSettings,
    pub login: Option<Credentials>,
    pub stream: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        Self::try_parse(url.trim()).map_err(|cause| StoreError::Setup(format!("the KurrentDB URL is wrong: {cause}")))
    }

    fn try_parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").ok_or("it must begin with kurrentdb://")?;
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(parse_login(login)?), rest),
            None => (None, rest),
        };
        let (hosts, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut stream, mut parameters) = (DEFAULT_STREAM, vec![DISCOVERY_PAUSE]);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            if name.eq_ignore_ascii_case("stream") {
                stream = value;
            } else if CLIENT_PARAMETERS.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                parameters.push(parameter);
            } else {
                return Err(format!("`{name}` is not one of stream, {}", CLIENT_PARAMETERS.join(", ")));
            }
        }
        // A hyphen sets off the names of a ledger's other streams.
        if stream.is_empty() || !stream.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err("`stream` takes letters, digits and underscores".into());
        }
        let for_client = format!("{scheme}://{}?{}", hosts.trim_end_matches('/'), parameters.join("&"));
        let settings = for_client.parse::<ClientSettings>().map_err(|_| {
            "its scheme, hosts or values cannot be read; it should be like kurrentdb://user:password@host:2113?tls=true"
        })?;
        check(&settings)?;
        Ok(Self { settings, login, stream: stream.into() })
    }
}

fn parse_login(login: &str) -> Result<Credentials, String> {
    if login.contains(['/', '?', '#']) {
        return Err("percent-encode any / ? or # in the password, and any @ after the host".into());
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] = [user, password].map(|text| percent_decode_str(text).collect::<Vec<u8>>());
    Ok(Credentials::new(user, password))
}

fn check(settings: &ClientSettings) -> Result<(), String> {
    if settings.node_preference() != NodePreference::Leader {
        return Err("`nodePreference` must be leader, since a follower's answers may be stale".into());
    }
    // The client panics on a file that it cannot parse.
    if let Some(file) = settings.tls_ca_file() {
        let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        if certificates.map_err(|error| format!("cannot read {file}: {error}"))?.is_empty() {
            return Err(format!("{file} holds no certificate"));
        }
    }
    Ok(())
}
