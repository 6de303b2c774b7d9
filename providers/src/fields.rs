//! Reads a verified request's id, event type, action and account.

use crate::json::Json;
use crate::{Request, Settings, Verdict, Verified, body, slack};

/// Event types and actions are clipped to this.
pub const MAX_LABEL_BYTES: usize = 200;

pub(crate) const IDEMPOTENCY_HEADER: &str = "idempotency-key";

/// Where a provider puts the fields that describe a delivery.
pub(crate) enum Fields {
    /// The id and the event type in headers; the action and the account in the body.
    Forge {
        id_header: &'static str,
        event_header: &'static str,
    },
    /// Both at the top level of the body.
    Body {
        id_key: &'static str,
        event_key: &'static str,
    },
    /// The id at the top level of the body, and a single event type.
    OneEvent {
        id_key: &'static str,
        event: &'static str,
    },
    /// The id wherever the source says, and no event type.
    Configured,
    Slack,
}

impl Fields {
    pub fn read(&self, request: &Request, text: &[u8], settings: &Settings, mut verified: Verified) -> Verdict {
        let body = Json::new(text);
        let header = |name: &str| request.header(name).filter(|value| !value.is_empty()).map(body::to_text);
        let (id, event) = match *self {
            Fields::Forge { id_header, event_header } => {
                verified.action = body.get_optional("action").text().map(label);
                if settings.wants_account {
                    (verified.installation, verified.owner) = account(body);
                }
                (header(id_header), header(event_header))
            }
            Fields::Body { id_key, event_key } => body.pick([id_key, event_key]).map(Json::text).into(),
            Fields::OneEvent { id_key, event } => (body.get(id_key).text(), Some(event.to_owned())),
            Fields::Configured => match (settings.id_header, settings.id_pointer) {
                (None, None) => (header(IDEMPOTENCY_HEADER), None),
                (name, pointer) => (name.and_then(header).or_else(|| body.pointer(pointer?).text()), None),
            },
            Fields::Slack => return slack::read(body, verified),
        };
        Verdict::Delivery(Verified { external_id: id, event_type: event.map(label), ..verified })
    }
}

fn account(body: Json) -> (Option<u64>, Option<String>) {
    let [installation, repository, organization] = body.pick(["installation", "repository", "organization"]);
    let login = |account: Json| account.get("login").text().or_else(|| account.get("username").text());
    let owner =
        login(repository.get("owner")).or_else(|| login(organization)).or_else(|| login(installation.get("account")));
    (installation.get("id").text().and_then(|digits| digits.parse().ok()), owner.map(|name| name.to_lowercase()))
}

pub(crate) fn label(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_LABEL_BYTES));
    text
}
