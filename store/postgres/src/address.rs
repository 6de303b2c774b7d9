//! Reads a URL as libpq does. No message quotes a value, since a mistyped URL can have its password anywhere.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::net::IpAddr;

use hookledger_store::StoreError;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls::{self, Check, SYSTEM_ROOTS};

/// A server that has vanished is noticed in about ten seconds, and a standby in a list of hosts is passed over.
const DEFAULTS: [(&str, &str); 7] = [
    ("application_name", "hookledger"),
    ("connect_timeout", "3"),
    ("host", "/var/run/postgresql"),
    ("keepalives_idle", "5"),
    ("keepalives_interval", "2"),
    ("keepalives_retries", "3"),
    ("target_session_attrs", "read-write"),
];

type Settings = BTreeMap<String, String>;

pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        Self::from_url(url).map_err(|cause| StoreError::Setup(format!("the PostgreSQL URL is wrong: {cause}")))
    }

    fn from_url(url: &str) -> Result<Self, String> {
        let mut settings = settings(url)?;
        let [mode, roots, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| settings.remove(name));
        if let Ok(password) = std::env::var("PGPASSWORD") {
            settings.entry("password".into()).or_insert(password);
        }
        let mut config = config(settings)?;
        let (mode, check) = security(&config, mode.as_deref(), roots.as_deref())?;
        config.ssl_mode(mode);
        let identity = match (&certificate, &key) {
            (Some(certificate), Some(key)) => Some((certificate.as_str(), key.as_str())),
            (None, None) => None,
            _ => return Err("sslcert and sslkey go together".into()),
        };
        Ok(Self { config, tls: tls::connector(check, roots.as_deref(), identity)? })
    }
}

/// `postgres://[user[:password]@][host[:port][,…]][/database][?name=value[&…]]`, where the query has the last word.
fn settings(url: &str) -> Result<Settings, String> {
    let is_ours = |scheme: &str| ["postgres", "postgresql"].iter().any(|ours| scheme.eq_ignore_ascii_case(ours));
    let (_, rest) =
        url.trim().split_once("://").filter(|(scheme, _)| is_ours(scheme)).ok_or("it must begin with postgres://")?;
    let (login, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    // A password with a slash in it has then been read as a port, a database and perhaps a query.
    if place.contains('@') || (login.is_empty() && servers.contains(':') && query.contains('@')) {
        return Err("write a / in a password as %2F, and an @ after the host as %40".into());
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').ok_or("each part of its query must be name=value")?);
    }
    let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| "it is not UTF-8");
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn config(mut settings: Settings) -> Result<Config, String> {
    if let Some(addresses) = settings.get("hostaddr").cloned() {
        settings.entry("host".into()).or_insert(addresses);
    }
    for (name, value) in DEFAULTS {
        settings.entry(name.into()).or_insert_with(|| value.into());
    }
    if !settings.keys().all(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')) {
        return Err("a name in its query is not a word".into());
    }
    let quoted =
        |(name, value): (&String, &String)| format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
    let parsed = settings.iter().map(quoted).collect::<String>().parse::<Config>();
    parsed.map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

/// libpq's meanings, but for the default: a server on another machine must prove who it is.
fn security(config: &Config, mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, Check), String> {
    let default = if is_local(config) && roots.is_none() { "prefer" } else { "verify-full" };
    let (mode, check) = match (mode.unwrap_or(default), roots) {
        ("disable", _) => (SslMode::Disable, Check::Nothing),
        ("verify-full", _) => (SslMode::Require, Check::IssuerAndName),
        ("allow" | "prefer" | "require" | "verify-ca", Some(SYSTEM_ROOTS)) | ("verify-ca", None) => {
            return Err("anyone can get a certificate that the system trusts: use sslmode=verify-full, or name a \
                        CA's file in sslrootcert"
                .into());
        }
        ("allow" | "prefer", None) => (SslMode::Prefer, Check::Nothing),
        ("allow" | "prefer", Some(_)) => (SslMode::Prefer, Check::Issuer),
        ("require", None) => (SslMode::Require, Check::Nothing),
        ("require" | "verify-ca", Some(_)) => (SslMode::Require, Check::Issuer),
        _ => return Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()),
    };
    let is_by_socket =
        config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    Ok(if is_by_socket { (SslMode::Disable, Check::Nothing) } else { (mode, check) })
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(url: &str) -> Config {
        config(settings(url).unwrap()).unwrap()
    }

    #[test]
    fn reads_the_usual_forms() {
        let tcp = |name: &str| Host::Tcp(name.into());
        let socket = |path: &str| Host::Unix(path.into());
        for (url, hosts, ports) in [
            ("postgres://", vec![socket("/var/run/postgresql")], &[][..]),
            (" PostgreSQL://db:6432/ledger\r\n", vec![tcp("db")], &[6432]),
            ("postgres://a,b:2,[::1]:3/ledger", vec![tcp("a"), tcp("b"), tcp("::1")], &[5432, 2, 3]),
            ("postgres://%2Frun%2Fpg/ledger", vec![socket("/run/pg")], &[]),
            ("postgres://me@/ledger?host=/run/pg&port=7", vec![socket("/run/pg")], &[7]),
            ("postgres://a:1/ledger?host=b&port=2&", vec![tcp("b")], &[2]),
        ] {
            assert_eq!((parsed(url).get_hosts(), parsed(url).get_ports()), (&hosts[..], ports), "{url}");
        }
    }

    #[test]
    fn keeps_a_password_exactly() {
        for (url, password) in [
            ("postgres://me:a%2Fb%25+c@db/ledger", "a/b%+c"),
            (r"postgres://me:p@s:s?'\ #@db/ledger", r"p@s:s?'\ #"),
            ("postgres://db/ledger?user=me&password=a@b=c", "a@b=c"),
        ] {
            let config = parsed(url);
            assert_eq!((config.get_user(), config.get_dbname()), (Some("me"), Some("ledger")));
            assert_eq!(config.get_password(), Some(password.as_bytes()));
        }
    }

    #[test]
    fn a_refusal_names_the_cause_and_never_the_password() {
        for (url, cause) in [
            ("mysql://me:hunter@db", "must begin"),
            ("postgres://me:hunter/hunter@db/ledger", "%2F"),
            ("postgres://me:1/a?hunter=hunter@db/ledger", "%2F"),
            ("postgres://me:hunter/ledger", "`port`"),
            ("postgres://me:hunter@db/ledger?sslmod=require", "`sslmod`"),
            ("postgres://me:hunter@db/ledger?sslmode=hunter", "sslmode must be"),
            ("postgres://me:hunter@db/ledger?sslmode=verify-ca", "sslrootcert"),
            ("postgres://me:hunter@db/ledger?sslmode=require&sslrootcert=system", "verify-full"),
            ("postgres://me:hunter@db/ledger?sslrootcert=/no/such/file", "sslrootcert"),
            ("postgres://me:hunter@db/ledger?sslcert=a", "go together"),
            ("postgres://db/ledger?password=a&hunter", "name=value"),
            ("postgres://db/ledger?a%20b=hunter", "not a word"),
        ] {
            let message = Address::parse(url).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("hunter"), "{message}");
        }
    }

    #[test]
    fn only_a_server_on_this_machine_goes_unchecked_by_default() {
        let default = |url| security(&parsed(url), None, None).unwrap();
        for url in ["postgres://db", "postgres://localhost,db", "postgres://localhost?hostaddr=192.0.2.1"] {
            assert_eq!(default(url), (SslMode::Require, Check::IssuerAndName));
        }
        for url in ["postgres://localhost", "postgres://127.0.0.1,[::1]"] {
            assert_eq!(default(url), (SslMode::Prefer, Check::Nothing));
        }
        assert_eq!(default("postgres:///ledger"), (SslMode::Disable, Check::Nothing));
    }
}
