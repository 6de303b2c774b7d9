//! Logins, TLS, and what the serving role may do.

use hookledger_contract::samples::*;
use hookledger_contract::{Case, shared, single};
use hookledger_postgres::grant;
use hookledger_store::*;
use hookledger_throwaway_postgres::{SHARED, Server};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{fresh, open};

const REWRITES: [&str; 7] = [
    "UPDATE hookledger.events SET line = ''",
    "DELETE FROM hookledger.events",
    "TRUNCATE hookledger.events",
    "INSERT INTO hookledger.events VALUES (1, 0, 0, '') ON CONFLICT (position) DO UPDATE SET line = ''",
    "UPDATE hookledger.parts SET sealed = ''",
    "DELETE FROM hookledger.keys",
    "DELETE FROM hookledger.checkpoints",
];

#[track_caller]
fn refusal(url: &str) -> String {
    match hookledger_postgres::open(url).err() {
        Some(StoreError::Setup(message)) => message,
        other => panic!("{url}: {other:?}"),
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn even_the_owner_cannot_rewrite_events() {
    let (database, store) = fresh();
    append(&*store, 5);
    for sql in REWRITES {
        assert!(SHARED.try_sql("postgres", &database, sql).unwrap_err().contains("is not allowed"), "{sql}");
    }
    assert_holds(&*store, 5);
}

/// A database with its two roles, and the URLs of the owner and of the one that serves.
fn with_two_roles() -> (String, String, String) {
    let database = SHARED.new_database();
    let roles = format!(
        r#"CREATE ROLE {database}_owner LOGIN; CREATE ROLE "{database}-Serving" LOGIN;
           ALTER DATABASE {database} OWNER TO {database}_owner"#
    );
    SHARED.sql(&database, &roles);
    let url = |role| format!("postgres://{database}{role}@{}/{database}", SHARED.address);
    (database.clone(), url("_owner"), url("-Serving"))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_granted_role_can_serve() {
    let cases: [Case; 5] = [
        single::erases_only_what_is_named,
        single::the_first_key_added_stays,
        single::keeps_checkpoints_that_grow,
        shared::all_nodes_read_the_board,
        shared::nodes_that_contend_all_make_progress,
    ];
    for case in cases {
        let (database, owner, serving) = with_two_roles();
        grant(&owner, &format!("{database}-Serving")).unwrap();
        case(&|| open(&serving));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_granted_role_can_do_nothing_more() {
    let (database, owner, serving) = with_two_roles();
    let role = format!("{database}-Serving");
    assert!(refusal(&serving).contains("hookledger grant"));
    for (named, cause) in [(&*format!("{database}_owner"), "owner's rights"), ("postgres", "owner's"), ("x", "exist")] {
        assert!(grant(&owner, named).unwrap_err().to_string().contains(cause));
    }
    assert!(refusal(&serving).contains("permission denied"));
    (0..2).for_each(|_| grant(&owner, &role).unwrap());
    assert!(grant(&serving, &role).unwrap_err().to_string().contains("only the role that owns"));

    let store = open(&serving);
    append(&*store, 5);
    let others = [
        "INSERT INTO hookledger.events VALUES (9, 0, 0, '')",
        "ALTER TABLE hookledger.events DISABLE TRIGGER guard",
        "DROP TABLE hookledger.events",
        "UPDATE hookledger.format SET version = 2",
    ];
    for sql in REWRITES.into_iter().chain(others) {
        let error = SHARED.try_sql(&role, &database, sql).unwrap_err();
        assert!(error.contains("permission denied") || error.contains("must be owner"), "{error}");
    }
    assert_holds(&*store, 5);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn logs_in_by_password_socket_or_list_of_hosts() {
    let server = Server::running();
    server.sql("postgres", "ALTER ROLE postgres PASSWORD 'hunter/2@'");
    server.write("data/pg_hba.conf", "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n");
    server.crash();
    server.start();
    let (address, port) = (server.address, server.address.port());
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = hangs_up.local_addr().unwrap();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));

    append(&*open(&format!("postgres://postgres:hunter%2F2%40@{address}/postgres")), 1);
    append(&*open(&format!("postgresql://postgres:hunter%2F2@@{dead},{address}/postgres")), 1);
    assert_holds(&*open(&format!("postgres://postgres@/postgres?host={}&port={port}", server.folder().display())), 2);
    for (url, cause) in [
        (format!("postgres://postgres:hunter3@{address}/postgres"), "password authentication failed"),
        (format!("postgres://postgres:hunter%2F2%40@{address}/absent"), "does not exist"),
        (format!("postgres://postgres:hunter%2F2%40@{address}/postgres?sslmode=require"), "does not support TLS"),
    ] {
        let message = refusal(&url);
        assert!(message.contains(cause) && !message.contains("hunter"), "{message}");
    }
    let away = hookledger_postgres::open(&format!("postgres://postgres@{dead}/postgres"));
    assert!(matches!(away, Err(StoreError::Unavailable(_))));
}

fn parameters(name: &str, is_ca: bool) -> CertificateParams {
    let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    parameters
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_means_what_it_does_to_libpq() {
    let server = Server::running();
    let authority = |name| CertifiedIssuer::self_signed(parameters(name, true), KeyPair::generate().unwrap()).unwrap();
    let (ours, other, self_signed) = (authority("ours"), authority("other"), authority("localhost"));
    let issue = |name, file: &str| {
        let key = KeyPair::generate().unwrap();
        let certificate = parameters(name, false).signed_by(&key, &ours).unwrap();
        [("crt", certificate.pem()), ("key", key.serialize_pem())]
            .map(|(ending, pem)| server.write(&format!("{file}.{ending}"), &pem).display().to_string())
    };
    issue("localhost", "data/server");
    let [certificate, key] = issue("certified", "client");
    let root = |file, pem: String| format!("sslrootcert={}", server.write(file, &pem).display());
    let (ours, other) = (root("ours.crt", ours.pem()), root("other.crt", other.pem()));
    server.sql("postgres", "CREATE ROLE certified LOGIN SUPERUSER");
    server.write("data/pg_hba.conf", "hostssl all certified 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 trust\n");
    server.configure("ssl = on\nssl_ca_file = '../ours.crt'");
    server.crash();
    server.start();

    let port = server.address.port();
    let url = |host, query: &str| format!("postgres://postgres@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}");
    for (host, query) in [
        ("localhost", String::new()),
        ("localhost", ours.clone()),
        ("localhost", format!("{ours}&user=certified&sslcert={certificate}&sslkey={key}")),
        ("misnamed.test", "sslmode=require".into()),
        ("misnamed.test", format!("sslmode=verify-ca&{ours}")),
    ] {
        append(&*open(&url(host, &query)), 1);
    }
    for (host, query, cause) in [
        ("localhost", "sslmode=disable".into(), "no encryption"),
        ("localhost", "sslmode=verify-full".into(), "UnknownIssuer"),
        ("localhost", format!("sslmode=require&{other}"), "UnknownIssuer"),
        ("localhost", "user=certified".into(), "client certificate"),
        ("misnamed.test", String::new(), "UnknownIssuer"),
        ("misnamed.test", ours.clone(), "not valid for name"),
    ] {
        let message = refusal(&url(host, &query));
        assert!(message.contains(cause), "{query}: {message}");
    }

    server.write("data/server.key", &self_signed.key().serialize_pem());
    let itself = root("data/server.crt", self_signed.pem());
    server.crash();
    server.start();
    assert_holds(&*open(&url("localhost", &itself)), 5);
    assert!(refusal(&url("localhost", &ours)).contains("invalid peer certificate"));
}
