//! Decides whether a route matches a delivery, and what is sent for it.
//!
//! There is no I/O and no clock here. Tenants write the rules and strangers write the payloads, so every limit is a
//! count of work: a rule gives the same answer on any machine.

mod condition;
mod content;
mod error;
mod forge;
mod json;
mod key;
pub mod limits;
mod order_key;
mod patterns;
mod phrase;
mod rule;
mod template;

pub use content::{Content, Facts};
pub use error::{EvalError, RuleError};
pub use key::KEYS;
pub use order_key::OrderKey;
pub use patterns::Patterns;
pub use phrase::{Phrase, Scanner, Undecodable};
pub use rule::{Finding, Rule, RuleText};
pub use template::Template;
