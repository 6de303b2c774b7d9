//! Code for what a row cannot say.

pub(crate) mod adyen;
pub(crate) mod custom;
pub(crate) mod hubspot;
pub(crate) mod netlify;
pub(crate) mod repeated;
pub(crate) mod sns;
pub(crate) mod twilio;
