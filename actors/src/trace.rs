//! Spans, and the W3C `traceparent` that carries a trace through the log. They cost nothing until a tracer is set.

use std::sync::OnceLock;

use hookledger_schemas::{DeliveryId, Text};
use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::{
    Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{Context, KeyValue};

static TRACER: OnceLock<BoxedTracer> = OnceLock::new();

/// Starts making spans, through OpenTelemetry's global provider.
pub fn enable() {
    TRACER.get_or_init(|| opentelemetry::global::tracer("hookledger"));
}

/// Ends when dropped.
pub struct Span(Option<BoxedSpan>);

impl Span {
    pub fn server(name: &'static str, parent: Option<&str>) -> Self {
        Self::start(name, SpanKind::Server, parent)
    }

    pub(crate) fn internal(name: &'static str, parent: Option<&str>) -> Self {
        Self::start(name, SpanKind::Internal, parent)
    }

    pub(crate) fn client(name: &'static str, parent: Option<&str>) -> Self {
        Self::start(name, SpanKind::Client, parent)
    }

    fn start(name: &'static str, kind: SpanKind, parent: Option<&str>) -> Self {
        Self(TRACER.get().map(|tracer| {
            let context = parent.and_then(parse).map(|parent| Context::new().with_remote_span_context(parent));
            SpanBuilder::from_name(name).with_kind(kind).start_with_context(tracer, &context.unwrap_or_default())
        }))
    }

    pub fn set(&mut self, key: &'static str, value: impl ToString) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, value.to_string()));
        }
    }

    pub fn set_http_status(&mut self, status: u16) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
        }
    }

    pub fn fail(&mut self, code: &'static str) {
        if let Some(span) = &mut self.0 {
            span.set_status(Status::error(code));
        }
    }

    /// This span's context or, with tracing off, the parent's if it is well formed.
    pub fn traceparent(&self, parent: Option<&str>) -> Option<Text> {
        match &self.0 {
            Some(span) => Some(format(span.span_context())),
            None => parent.and_then(parse).as_ref().map(format),
        }
    }
}

/// For a delivery that came with no trace: its id serves as the trace's, so that its tries still belong together.
pub(crate) fn untraced(delivery: DeliveryId) -> Text {
    let (trace, span) = (TraceId::from(delivery.uuid().as_u128()), SpanId::from(fastrand::u64(1..)));
    format(&SpanContext::new(trace, span, TraceFlags::default(), false, TraceState::NONE))
}

fn format(context: &SpanContext) -> Text {
    Text::of(format_args!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags()))
}

fn parse(traceparent: &str) -> Option<SpanContext> {
    let mut fields = traceparent.strip_prefix("00-").filter(|rest| rest.len() == 52)?.split('-');
    let trace = TraceId::from_hex(fields.next().filter(|trace| trace.len() == 32)?).ok()?;
    let span = SpanId::from_hex(fields.next().filter(|span| span.len() == 16)?).ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(fields.next()?, 16).ok()?) & TraceFlags::SAMPLED;
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
}
