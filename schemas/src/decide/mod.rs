//! From a command and the current state to events.

mod access;
mod configure;
mod erase;
mod install;
mod receive;
mod record;
mod replay;
mod send;

use std::sync::Arc;

pub use configure::check_declarations;
pub use receive::destination;
use smallvec::SmallVec;

use crate::command::{Answer, Command, Declined};
use crate::delivery::Delivery;
use crate::draft::{Draft, Occasion, StateError};
use crate::event::Data;
use crate::settings::Invalid;
use crate::{DeliveryId, Text};

pub(crate) struct Decision {
    /// Each with its tenant.
    pub events: SmallVec<[(Option<Text>, Data); 1]>,
    pub answer: Answer,
}

impl Decision {
    fn nothing() -> Self {
        Self { events: SmallVec::new(), answer: Answer::Done }
    }

    fn event(tenant: Option<&Text>, data: Data) -> Self {
        Self::nothing().and(tenant, data)
    }

    fn and(mut self, tenant: Option<&Text>, data: Data) -> Self {
        self.events.push((tenant.cloned(), data));
        self
    }

    fn answering(self, answer: Answer) -> Self {
        Self { answer, ..self }
    }
}

pub(crate) enum Stop {
    Declined(Declined),
    Unreadable(StateError),
}

impl From<Declined> for Stop {
    fn from(declined: Declined) -> Self {
        Self::Declined(declined)
    }
}

impl From<Invalid> for Stop {
    fn from(invalid: Invalid) -> Self {
        Self::Declined(invalid.into())
    }
}

impl From<StateError> for Stop {
    fn from(error: StateError) -> Self {
        Self::Unreadable(error)
    }
}

type Decided = Result<Decision, Stop>;

pub(crate) fn decide(state: &Draft, command: &Command, occasion: &Occasion) -> Decided {
    if command.needs_lease() && state.registry().lease.node != occasion.node {
        return Err(Declined::NotOnDuty.into());
    }
    match command {
        Command::Receive(arrival) => receive::receive(state, arrival, occasion),
        Command::Repeat { delivery, variant, nonce } => {
            receive::repeat(state, *delivery, *variant, *nonce, occasion.now)
        }
        Command::Route { delivery, since, plan } => {
            send::route(state.registry(), &*existing(state, *delivery)?, *since, plan)
        }
        Command::StartSend { delivery, target, since } => send::start(&*existing(state, *delivery)?, target, *since),
        Command::ReportTry { since, tried } => {
            send::report(state.registry(), &*existing(state, tried.delivery)?, *since, tried)
        }
        Command::Abandon { since, abandoned } => {
            send::abandon(state.registry(), &*existing(state, abandoned.delivery)?, *since, abandoned)
        }
        Command::Replay(order) => replay::replay(state, order, None),
        Command::AdvanceReplay { id, after, through, orders, last } => {
            replay::advance(state, id, *after, *through, orders, *last)
        }
        Command::CancelReplay { id } => replay::cancel(state.registry(), id),
        Command::Erase { delivery, holds_version, reason } => erase::one(state, *delivery, *holds_version, *reason),
        Command::Expire { deliveries, holds_version, now } => erase::expire(state, deliveries, *holds_version, *now),
        Command::AdvanceErasure(page) => erase::advance(state, page),
        Command::Redeem { hash, newcomer } => access::redeem(state.registry(), *hash, *newcomer, occasion.now),
        Command::Bind { installation, source, account } => {
            Ok(install::bind(state.registry(), source, *installation, account.as_deref()))
        }
        Command::Claim(claim) => install::claim(state, claim),
        Command::Save { object, replaces } => configure::save(state, object, *replaces),
        Command::Delete { kind, tenant, id } => configure::delete(state.registry(), *kind, tenant.as_ref(), id),
        Command::Declare(file) => Ok(configure::declare(state.registry(), state.head(), file)?),
        Command::Record { tenant, data } => record::record(state, tenant.as_ref(), data, occasion.now),
    }
}

fn existing(state: &Draft, id: DeliveryId) -> Result<Arc<Delivery>, Stop> {
    Ok(state.delivery(id)?.ok_or(Declined::NotFound("delivery"))?)
}
