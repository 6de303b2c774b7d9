use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Invalid;
use crate::limits::NAME_BYTES;
use crate::{Text, Time, words};

words! {
    /// Within a tenant, and within the deployment, each may do less than those before it.
    pub enum Role {
        Operator = "operator",
        Auditor = "auditor",
        Metrics = "metrics",
        Owner = "owner",
        Admin = "admin",
        Viewer = "viewer",
        Consumer = "consumer",
    }
}

impl Role {
    pub fn check_scope(self, has_tenant: bool) -> Result<(), Invalid> {
        let cause = if has_tenant { "spans all tenants" } else { "needs one" };
        Invalid::unless(self.is_within_a_tenant() == has_tenant, "tenant", format_args!("the role {self} {cause}"))
    }

    pub fn is_within_a_tenant(self) -> bool {
        !matches!(self, Self::Operator | Self::Auditor | Self::Metrics)
    }
}

/// What an API token may do. Its name may be a person's, so that is sealed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub role: Role,
    pub tenant: Option<Text>,
    /// The one target that a consumer pulls from.
    pub target: Option<Text>,
    pub expires: Option<Time>,
}

impl Token {
    pub fn check(&self, name: &str) -> Result<(), Invalid> {
        let printable = (1..=NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        Invalid::unless(printable, "name", format_args!("must be 1 to {NAME_BYTES} bytes of printable text"))?;
        let role = self.role;
        role.check_scope(self.tenant.is_some())?;
        let cause = "a consumer needs one, and no other role takes one";
        Invalid::unless((role == Role::Consumer) == self.target.is_some(), "target", cause)
    }
}
