//! A download of any length, made a piece at a time.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hookledger_actors::{Error, Gateway};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::Answer;
use super::access::Caller;

/// `next` runs in the caller's turn and gives none at the end. A failure breaks the connection, so that what has
/// come cannot be taken for the whole.
pub fn lines<F>(caller: Caller, file_name: &str, next: F) -> Answer<Response>
where
    F: FnMut(&Gateway) -> Result<Option<Vec<u8>>, Error> + Send + 'static,
{
    let permit = caller.open_stream()?;
    let pieces = futures_util::stream::try_unfold((caller, next, permit), |(caller, mut next, permit)| async move {
        if caller.node.stopping.is_cancelled() || caller.check_again().is_err() {
            return Err(Error::Unavailable("the gateway is stopping, or the token no longer holds".into()));
        }
        let made = caller.query(move |gateway| Ok((next(gateway)?, next))).await;
        let (piece, next) = made.inspect_err(|error| tracing::warn!(%error, "a download has been broken off"))?;
        Ok(piece.map(|piece| (piece, (caller, next, permit))))
    });
    let disposition = format!("attachment; filename=\"{file_name}\"");
    let content_type = if file_name.ends_with(".csv") { "text/csv; charset=utf-8" } else { "application/x-ndjson" };
    let headers = [(CONTENT_TYPE, content_type), (CONTENT_DISPOSITION, &disposition)];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
