use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Confidential, Invalid, Retention, Several, check_name, yes};
use crate::limits::{BODY, DEDUP_WINDOW, LARGEST_BODY};
use crate::{DEFAULT_TENANT, Size, Span, Text};

/// Gitea, GitHub or custom, told apart by headers.
pub const AUTO_PROVIDER: &str = "auto";
pub const OPEN_PROVIDER: &str = "open";
/// The sources that `POST /webhook` chooses from, whose names no tenant may take.
pub const BUILT_IN_SOURCES: [&str; 3] = ["github", "gitea", "custom"];

/// Where webhooks come in: `POST /webhook/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub provider: Text,
    /// Whose deliveries these are. On a shared source, the tenant for those that no binding claims.
    pub tenant: Option<Text>,
    #[serde(default)]
    pub shared: bool,
    #[serde(default = "yes")]
    pub enabled: bool,
    /// One secret, or a list during a rotation.
    #[serde(default, skip_serializing)]
    #[schema(value_type = Option<Vec<String>>, write_only)]
    pub secret: Option<Several<Confidential>>,
    /// Patterns; other event types are kept as `unknown` and not routed.
    #[schema(value_type = Option<Vec<String>>)]
    pub known_events: Option<Several<String>>,
    pub tolerance: Option<Span>,
    pub dedup_window: Option<Span>,
    pub max_body: Option<Size>,
    pub retention: Option<Retention>,
    pub expect_every: Option<Span>,
    /// The header that holds the sender's id, in place of `Idempotency-Key`.
    pub id_header: Option<String>,
    /// A JSON pointer to the sender's id, in place of a header.
    pub id_pointer: Option<String>,
}

impl Source {
    pub fn new(provider: &str, tenant: &str) -> Self {
        Self {
            provider: provider.into(),
            tenant: Some(tenant.into()),
            shared: false,
            enabled: true,
            secret: None,
            known_events: None,
            tolerance: None,
            dedup_window: None,
            max_body: None,
            retention: None,
            expect_every: None,
            id_header: None,
            id_pointer: None,
        }
    }

    /// The tenant that may see and change it. A shared source belongs to the deployment.
    pub fn owner(&self) -> Option<&Text> {
        self.tenant.as_ref().filter(|_| !self.shared)
    }

    pub fn max_body(&self) -> usize {
        self.max_body.unwrap_or(BODY).0 as usize
    }

    pub fn dedup_window(&self) -> Span {
        self.dedup_window.unwrap_or(DEDUP_WINDOW)
    }

    /// Fills in the tenant where it was left out, and checks what needs no other object.
    pub fn settle(&mut self, id: &str) -> Result<(), Invalid> {
        let (prefix, name) = id.split_once('.').map_or((None, id), |(prefix, name)| (Some(prefix), name));
        check_name("id", name)?;
        if !self.shared {
            self.tenant.get_or_insert_with(|| prefix.unwrap_or(DEFAULT_TENANT).into());
        }
        if let Some(prefix) = prefix {
            let cause = format_args!("a source named {id} must belong to the tenant {prefix}, and not be shared");
            Invalid::unless(self.owner().is_some_and(|owner| owner == prefix), "id", cause)?;
        }
        let fits = self.max_body.is_none_or(|size| size <= LARGEST_BODY);
        Invalid::unless(fits, "max_body", format_args!("must be {LARGEST_BODY} or less"))?;
        for (field, span) in
            [("tolerance", self.tolerance), ("dedup_window", self.dedup_window), ("expect_every", self.expect_every)]
        {
            Invalid::unless(span != Some(Span(0)), field, "must be more than zero")?;
        }
        let one_place = self.id_header.is_none() || self.id_pointer.is_none();
        Invalid::unless(one_place, "id_pointer", "give id_header or id_pointer, not both")?;
        let is_pointer = self.id_pointer.as_ref().is_none_or(|pointer| pointer.starts_with('/'));
        Invalid::unless(is_pointer, "id_pointer", "a JSON pointer starts with /, as in \"/event/id\"")
    }
}
