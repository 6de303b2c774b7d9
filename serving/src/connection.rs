//! One connection's life: hyper serves it, one timer keeps all its deadlines, and it closes without a reset.

use std::convert::Infallible;
use std::error::Error;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::time::{Sleep, sleep, timeout};

use crate::ConnectionLimits;
use crate::activity::{Action, Activity, InProgress, Next, begins_head};
use crate::socket::Socket;

const MAX_HEADERS: usize = 500;
/// About what a parsed header takes besides its text.
const HEADER_BYTES: usize = 128;
/// The most that is read at once, and so about what a connection holds outside the budget for bodies.
const READ_BUFFER_BYTES: usize = 64 * 1024;
const HEAD_TOO_SLOW: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) async fn run<H, F, B>(mut socket: Socket, peer: SocketAddr, limits: ConnectionLimits, handler: H)
where
    H: Fn(Request<Incoming>, SocketAddr) -> F,
    F: Future<Output = Response<B>> + 'static,
    B: Body<Data = Bytes> + 'static,
    B::Error: Into<BoxError>,
{
    let activity = socket.activity.clone();
    let mut watch = Watch { activity: activity.clone(), limits, alarm: Box::pin(sleep(limits.head_time)) };
    let service = service_fn(|request| respond(activity.begin_request(head_bytes(&request)), handler(request, peer)));
    let mut builder = http1::Builder::new();
    builder.half_close(true).header_read_timeout(None).max_headers(MAX_HEADERS);
    builder.max_header_size(limits.head_bytes).max_buf_size(limits.head_bytes.max(READ_BUFFER_BYTES));
    loop {
        let mut connection = builder.serve_connection(TokioIo::new(socket), &service);
        let action = poll_fn(|context| match Pin::new(&mut connection).poll(context) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => watch.poll_action(context).map(Some),
        });
        match action.await {
            Some(Action::CheckHead) => {}
            Some(Action::Close) => return,
            None => {
                let socket = connection.into_parts().io.into_inner();
                return watch.linger(socket, b"").await;
            }
        }
        // Only hyper's buffer can tell whether a head is waiting, so the connection is taken apart. It ends at once
        // only if it is between requests. If nothing is waiting it is made anew, which also frees its buffers.
        Pin::new(&mut connection).graceful_shutdown();
        let between_requests = poll_fn(|context| Poll::Ready(Pin::new(&mut connection).poll(context).is_ready())).await;
        let parts = connection.into_parts();
        socket = parts.io.into_inner();
        if !between_requests || begins_head(&parts.read_buf) {
            return watch.linger(socket, HEAD_TOO_SLOW).await;
        }
        activity.confirm_idle();
    }
}

fn head_bytes(request: &Request<Incoming>) -> usize {
    let headers = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + HEADER_BYTES);
    headers.sum::<usize>() + request.uri().path_and_query().map_or(0, |target| target.as_str().len())
}

async fn respond<B>(
    in_progress: InProgress,
    response: impl Future<Output = Response<B>>,
) -> Result<Response<impl Body<Data = Bytes, Error = BoxError>>, Infallible>
where
    B: Body<Data = Bytes>,
    B::Error: Into<BoxError>,
{
    let mut response = response.await;
    if in_progress.is_last() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // A refusal often leaves the request's body unread. Given a turn before the head is written, hyper either skips
    // that body or says `Connection: close`, where it would otherwise close unannounced.
    if !response.status().is_success() {
        tokio::task::yield_now().await;
    }
    // The closure lives as long as the body does, and with it the mark of a request in progress.
    Ok(response.map(|body| {
        body.map_err(move |error| {
            let _held = &in_progress;
            error.into()
        })
    }))
}

struct Watch {
    activity: Activity,
    limits: ConnectionLimits,
    alarm: Pin<Box<Sleep>>,
}

impl Watch {
    /// Each request moves the deadline later. The alarm is left to ring early and is set again then, so that a busy
    /// connection touches the timer wheel once in many requests.
    fn poll_action(&mut self, context: &mut Context<'_>) -> Poll<Action> {
        let (deadline, action) = match self.activity.next(&self.limits, context.waker()) {
            Next::Now(action) => return Poll::Ready(action),
            Next::At(deadline, action) => (deadline, action),
            Next::Nothing => return Poll::Pending,
        };
        if deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(deadline);
        }
        loop {
            ready!(self.alarm.as_mut().poll(context));
            if self.alarm.deadline() >= deadline {
                return Poll::Ready(action);
            }
            self.alarm.as_mut().reset(deadline);
        }
    }

    /// Closing a socket with unread bytes resets it, and the client may then never see its answer.
    async fn linger(mut self, mut socket: Socket, last_words: &[u8]) {
        self.activity.begin_lingering();
        let discard = async {
            socket.write_all(last_words).await?;
            socket.stream.shutdown().await?;
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
        };
        tokio::select! {
            biased;
            _ = timeout(self.limits.linger_time, discard) => {}
            _ = poll_fn(|context| self.poll_action(context)) => {}
        }
    }
}
