//! What the client's errors mean to the port.

use std::error::Error as _;
use std::io;

use hookledger_store::{AppendError, StoreError};
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, Severity, SqlState};

/// Raised by `hookledger.remembers`.
const GONE_BACK: &str = "HL001";
/// The classes of a refused login, a database or schema that is not there, and a missing right or table.
const SETUP_CLASSES: [&str; 4] = ["28", "3D", "3F", "42"];
const CONNECTION_CLASS: &str = "08";

pub fn timed_out() -> StoreError {
    StoreError::Unavailable("PostgreSQL did not answer in time".into())
}

pub fn explain(error: Error) -> StoreError {
    if let Some(refusal) = error.as_db_error() {
        return explain_refusal(refusal);
    }
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    let message = format!("PostgreSQL: {error}{cause}");
    let socket_error = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let is_about_tls = match socket_error {
        Some(error) => error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        // The client keeps its kinds of error to itself.
        None => message.contains("TLS"),
    };
    if is_about_tls {
        StoreError::Setup(format!("{message}; see the URL's sslmode and sslrootcert"))
    } else if socket_error.is_some() || error.is_closed() {
        StoreError::Unavailable(message)
    } else {
        StoreError::Setup(message)
    }
}

/// A refusal's detail can quote a row, so only its message is shown.
fn explain_refusal(refusal: &DbError) -> StoreError {
    let (code, message) = (refusal.code(), refusal.message());
    if code.code() == GONE_BACK {
        StoreError::WentBack(message.into())
    } else if *code == SqlState::DISK_FULL {
        StoreError::Full("to PostgreSQL".into())
    } else if SETUP_CLASSES.iter().any(|class| code.code().starts_with(class)) {
        StoreError::Setup(format!("PostgreSQL: {message}"))
    } else {
        StoreError::Unavailable(format!("PostgreSQL: {message}"))
    }
}

/// Whether the server rolled the statement back and said so. A session that ends may have committed first.
pub fn was_rolled_back(error: &Error) -> bool {
    error.as_db_error().is_some_and(|refusal| {
        refusal.parsed_severity() == Some(Severity::Error) && !refusal.code().code().starts_with(CONNECTION_CLASS)
    })
}

pub fn of_append(error: StoreError, may_have_landed: bool) -> AppendError {
    let cause = match error {
        StoreError::Full(_) if !may_have_landed => return AppendError::Full,
        StoreError::Unavailable(cause) | StoreError::Setup(cause) => cause,
        other => other.to_string(),
    };
    if may_have_landed { AppendError::Unknown(cause) } else { AppendError::Failed(cause) }
}
