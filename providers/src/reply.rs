use serde_json::Value;

/// An answer in the form that a provider needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    /// With lower-case names.
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// A URL to get before answering, which confirms a subscription.
    pub confirmation: Option<String>,
}

impl Reply {
    pub const EMPTY: Reply = Reply { status: 200, headers: Vec::new(), body: String::new(), confirmation: None };

    pub(crate) fn of(content_type: &str, body: impl Into<String>) -> Reply {
        Reply { body: body.into(), ..Reply::with_header("content-type", content_type.into()) }
    }

    pub(crate) fn text(body: impl Into<String>) -> Reply {
        Reply::of("text/plain", body)
    }

    pub(crate) fn json(body: Value) -> Reply {
        Reply::of("application/json", body.to_string())
    }

    pub(crate) fn with_header(name: &'static str, value: String) -> Reply {
        Reply { headers: vec![(name, value)], ..Reply::EMPTY }
    }
}
