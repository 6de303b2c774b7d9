//! OAuth, OpenID Connect and GitHub's API, as a client, and the cookies that carry a browser's part in them. Time is an
//! argument, and nothing here knows the log.

mod budget;
mod cookies;
mod endpoint;
mod flow;
pub mod github;
pub mod oauth;
pub mod oidc;

pub use budget::CallBudget;
pub use cookies::Cookies;
pub use endpoint::{Failure, bearer, check_endpoint};
pub use flow::{Flow, FlowError, is_same, random_text};

/// Someone whom a provider has vouched for.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Person {
    /// The provider's own URL.
    pub issuer: String,
    /// Their id there, which never changes and is never given to anyone else.
    pub subject: String,
    /// For showing. It decides nothing.
    pub name: String,
}
