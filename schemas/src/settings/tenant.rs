use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Invalid, Retention, Several};
use crate::limits::{TENANT_OBJECTS, TENANT_PENDING_BYTES, TENANT_RATE, TENANT_STREAMS};
use crate::{DEFAULT_TENANT, Rate, Size, words};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tenant {
    /// GitHub App installations whose deliveries on shared sources are this tenant's.
    #[schema(value_type = Vec<u64>)]
    pub installations: Several<u64>,
    /// `source:account`, in any letter case.
    #[schema(value_type = Vec<String>)]
    pub owners: Several<String>,
    pub quotas: Quotas,
    pub retention: Option<Retention>,
}

/// Each one left out has its default, which for the tenant `default` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Quotas {
    #[schema(value_type = Option<String>, example = "10/s")]
    pub rate: Option<Rate>,
    pub pending_bytes: Option<Size>,
    /// Sources, targets, routes and tokens together.
    pub objects: Option<u32>,
    /// Event streams and long polls open at once.
    pub streams: Option<u32>,
}

words! {
    pub enum Quota {
        Rate = "rate",
        PendingBytes = "pending_bytes",
        Objects = "objects",
        Streams = "streams",
    }
}

impl Tenant {
    pub fn quotas_in_force(&self, id: &str) -> Quotas {
        if id == DEFAULT_TENANT {
            return self.quotas;
        }
        Quotas {
            rate: self.quotas.rate.or(Some(TENANT_RATE)),
            pending_bytes: self.quotas.pending_bytes.or(Some(TENANT_PENDING_BYTES)),
            objects: self.quotas.objects.or(Some(TENANT_OBJECTS)),
            streams: self.quotas.streams.or(Some(TENANT_STREAMS)),
        }
    }

    /// What it claims on shared sources. An owner's key has a colon and an installation's has none.
    pub fn bindings(&self) -> impl Iterator<Item = String> {
        let owners = self.owners.0.iter().map(|owner| owner.to_lowercase());
        self.installations.0.iter().map(u64::to_string).chain(owners)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        self.owners.0.iter().try_for_each(|owner| {
            let whole =
                owner.split_once(':').is_some_and(|(source, account)| !source.is_empty() && !account.is_empty());
            let cause = format_args!("{owner:?} is not source:account, as in \"github:acme\"");
            Invalid::unless(whole && !owner.contains(char::is_whitespace), "owners", cause)
        })
    }
}
