//! Sending a browser to a provider and taking it back. Every flow comes through here.

use std::collections::HashMap;
use std::sync::Mutex;

use hookledger_actors::clock;
use hookledger_identity::{CallBudget, Failure, Flow, FlowError};
use hookledger_schemas::{Digest, Span, Time};
use http::HeaderValue;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::page::Refusal;
use super::visit::Visit;
use crate::problem::Problem;

pub const COOKIE: &str = "flow";
pub const LIFETIME: Span = Span::minutes(10);
/// GitHub allows the manifest flow this long, and no flow is longer.
pub const LONGEST: Span = Span::hours(1);

#[derive(Default)]
pub struct Limits {
    /// States that have come back, until they expire. Those that succeed are in the log too, for the other nodes; a
    /// stranger's failures are not written there.
    returned: Mutex<HashMap<Digest, Time>>,
    calls: Mutex<CallBudget>,
}

fn refused(cause: impl std::fmt::Display) -> Refusal {
    Problem::new(400, "bad_state", format_args!("This step cannot be finished: {cause}. Begin it again")).into()
}

impl Visit {
    /// The flow, its state, and the cookie that keeps it.
    pub fn begin<T: Serialize>(&self, provider: &str, purpose: T, lifetime: Span) -> (Flow<T>, String, HeaderValue) {
        let (flow, state) = Flow::begin(provider, self.session_id().as_deref(), purpose, clock::now(), lifetime);
        let cookie = self.cookies.set(COOKIE, &flow, lifetime);
        (flow, state, cookie)
    }

    /// The flow that this callback ends, with the provider's code. `provider` says which one the callback is for. Once
    /// the code has been redeemed, and before anything is done with the result, the state must be [used](Self::spend).
    pub async fn resume<T: DeserializeOwned>(
        &self,
        provider: impl FnOnce(&T) -> String,
    ) -> Result<(Flow<T>, &str), Refusal> {
        let (now, flow) = (clock::now(), self.cookies.read::<Flow<T>>(&self.headers, COOKIE));
        let (flow, state) = flow.zip(self.field("state")).ok_or_else(|| refused(FlowError::OtherState))?;
        flow.check(state, &provider(&flow.purpose), self.session_id().as_deref(), now).map_err(refused)?;
        self.may_call_provider()?;
        let is_new = {
            let mut returned = self.node.flows.returned.lock().expect("nothing panics with it");
            returned.retain(|_, until| now < *until);
            returned.insert(flow.state, now + LONGEST).is_none()
        };
        if !is_new || self.gateway.is_state_used(flow.state).await? {
            return Err(refused("it has been used already"));
        }
        match self.field("error") {
            Some(error) => Err(Failure::refused(error).into()),
            None => Ok((flow, self.required("code")?)),
        }
    }

    pub async fn spend<T>(&self, flow: &Flow<T>) -> Result<(), Refusal> {
        Ok(self.gateway.use_state(flow.state).await?)
    }

    pub fn may_call_provider(&self) -> Result<(), Refusal> {
        let taken = self.node.flows.calls.lock().expect("nothing panics with it").take(self.address, clock::now());
        Ok(taken
            .then_some(())
            .ok_or_else(|| Problem::unavailable("too many people are signing in; try again in a moment"))?)
    }

    fn session_id(&self) -> Option<String> {
        self.session.as_ref().map(|session| session.id.to_string())
    }
}
