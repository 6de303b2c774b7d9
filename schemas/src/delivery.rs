//! One delivery's state, folded from its events.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::event::{Assignment, Data, Event, Reach, Received, Routed, SendStatus, Status, Tried, TrustMode, Variant};
use crate::queue::{Queue, Slot};
use crate::{DeliveryId, Digest, Position, Text, Time};

const LONG_HISTORY: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub id: DeliveryId,
    pub tenant: Option<Text>,
    pub source: Text,
    pub provider: Text,
    pub trust_mode: TrustMode,
    pub verify_detail: Text,
    pub external_id: Option<Text>,
    pub id_is_sealed: bool,
    pub event_type: Option<Text>,
    pub action: Option<Text>,
    pub payload_size: u64,
    pub sealed: Digest,
    pub key_last_used: Option<Position>,
    pub traceparent: Option<Text>,
    /// Each with the position of the event that its sealed part is stored beside.
    pub variants: Vec<(Position, Variant)>,
    pub unrouted: Option<Unrouted>,
    pub sends: Vec<Send>,
    pub failure: Option<Text>,
    /// The position of its `PayloadErased`.
    pub erased: Option<Position>,
    /// Where it stood after each of its events, until there are very many. Never empty.
    pub history: SmallVec<[Standing; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub position: Position,
    pub status: Status,
    pub attempts: u32,
    pub duplicates: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unrouted {
    pub since: Position,
    pub at: Time,
    pub reach: Reach,
}

/// The work of getting a delivery to one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Send {
    pub assignment: Assignment,
    /// The position of the `DeliveryRouted` that asked for it.
    pub since: Position,
    pub status: SendStatus,
    pub due: Time,
    pub tries: u32,
    /// The tries that used up a step of the retry schedule.
    pub charged: u32,
    /// A try of a target that is not idempotent has begun, and its outcome is not on record.
    pub started: bool,
    /// The target took the delivery before it was replayed.
    pub taken_before: bool,
    pub last_status: Option<u16>,
    pub last_error: Option<Text>,
}

impl Send {
    pub fn slot(&self) -> Slot {
        Slot { due: self.due, since: self.since }
    }

    fn apply_try(&mut self, tried: &Tried) {
        self.status = tried.outcome;
        self.due = tried.next_at.unwrap_or(self.due);
        self.tries = tried.number;
        self.charged += u32::from(!tried.excused);
        self.started = false;
        self.last_status = tried.status;
        self.last_error.clone_from(&tried.category);
    }
}

impl Delivery {
    pub fn received(event: &Event, received: &Received) -> Self {
        let Event { position, at, .. } = *event;
        let status = received.status;
        Self {
            id: received.delivery,
            tenant: event.tenant.clone(),
            source: received.source.clone(),
            provider: received.provider.clone(),
            trust_mode: received.trust_mode,
            verify_detail: received.verify_detail.clone(),
            external_id: received.external_id.clone(),
            id_is_sealed: received.id_is_sealed,
            event_type: received.event_type.clone(),
            action: received.action.clone(),
            payload_size: received.payload_size,
            sealed: received.sealed,
            key_last_used: received.key_last_used,
            traceparent: received.traceparent.clone(),
            variants: Vec::new(),
            unrouted: (status == Status::Pending).then_some(Unrouted { since: position, at, reach: Reach::All }),
            sends: Vec::new(),
            failure: None,
            erased: None,
            history: smallvec::smallvec![Standing { position, status, attempts: 1, duplicates: 0 }],
        }
    }

    pub fn position(&self) -> Position {
        self.id.position()
    }

    pub fn now(&self) -> Standing {
        self.history[self.history.len() - 1]
    }

    /// Only a signature verifies.
    pub fn is_verified(&self) -> bool {
        self.trust_mode == TrustMode::Signed
    }

    pub fn status(&self) -> Status {
        self.now().status
    }

    /// Where it stood once the log had reached `position`; none before it was received.
    pub fn as_of(&self, position: Position) -> Option<Standing> {
        self.history.iter().rev().find(|standing| standing.position <= position).copied()
    }

    /// Its tenant at that point of its history: it had none while it was ignored.
    pub fn tenant_when(&self, standing: Standing) -> Option<&Text> {
        self.tenant.as_ref().filter(|_| standing.status != Status::Ignored)
    }

    pub fn send_to(&self, target: &str) -> Option<&Send> {
        self.sends.iter().find(|send| send.assignment.target == target)
    }

    /// Its place in each queue that it stands in.
    pub fn slots(&self) -> SmallVec<[(Queue, Slot); 2]> {
        let mut slots = SmallVec::new();
        let Some(tenant) = &self.tenant else { return slots };
        if let Some(unrouted) = &self.unrouted {
            slots.push((Queue::routing(tenant), Slot::in_order(unrouted.since)));
        }
        for send in self.sends.iter().filter(|send| send.status == SendStatus::Pending) {
            let Assignment { target, generation, order_key, .. } = &send.assignment;
            slots.push((Queue::sending(tenant, target, *generation), send.slot()));
            slots.extend(order_key.map(|key| (Queue::turn(tenant, *generation, key), Slot::in_order(send.since))));
        }
        slots
    }

    /// Folds in a later event about this delivery.
    pub fn apply(&mut self, event: &Event) {
        let mut next = Standing { position: event.position, ..self.now() };
        match &event.data {
            Data::DeliveryDuplicated(duplicated) => {
                next.duplicates += duplicated.count;
                self.variants.extend(duplicated.variant.map(|variant| (event.position, variant)));
                if duplicated.requeued {
                    self.requeue(event, Reach::Missed, &mut next);
                }
            }
            Data::DeliveryReplayed(replayed) => {
                self.tenant.clone_from(&event.tenant);
                self.requeue(event, replayed.to.clone(), &mut next);
            }
            Data::DeliveryRouted(routed) => self.assign(event, routed),
            Data::SendStarted(started) => self.change_send(&started.target, |send| send.started = true),
            Data::SendTried(tried) => self.change_send(&tried.target, |send| send.apply_try(tried)),
            Data::SendAbandoned(abandoned) => self.change_send(&abandoned.target, |send| {
                send.status = SendStatus::Failed;
                send.last_error = Some(abandoned.reason.clone());
            }),
            Data::DeliveryProcessed(_) => {
                self.unrouted = None;
                next.status = Status::Processed;
            }
            Data::DeliveryFailed(failed) => {
                self.unrouted = None;
                self.failure = Some(failed.reason.clone());
                next.status = Status::Failed;
            }
            Data::PayloadErased(_) => self.erased = Some(event.position),
            _ => {}
        }
        let is_alike = |earlier: &Standing| (earlier.status, earlier.attempts) == (next.status, next.attempts);
        if self.has_long_history() && self.history.iter().rev().take(2).all(is_alike) {
            self.history.pop();
        }
        self.history.push(next);
    }

    /// From here on `history` keeps only the ends of each run of one status, so that the delivery stays small however
    /// often it is read, tried or repeated.
    pub fn has_long_history(&self) -> bool {
        self.history.len() >= LONG_HISTORY
    }

    fn requeue(&mut self, event: &Event, reach: Reach, next: &mut Standing) {
        self.unrouted = Some(Unrouted { since: event.position, at: event.at, reach });
        self.failure = None;
        next.status = Status::Pending;
        next.attempts += 1;
    }

    fn assign(&mut self, event: &Event, routed: &Routed) {
        self.unrouted = None;
        self.sends.reserve_exact(routed.targets.len());
        for assignment in &routed.targets {
            let earlier = self.sends.iter().position(|send| send.assignment.target == assignment.target);
            let earlier = earlier.map(|index| self.sends.remove(index));
            self.sends.push(Send {
                assignment: assignment.clone(),
                since: event.position,
                status: SendStatus::Pending,
                due: event.at,
                tries: 0,
                charged: 0,
                started: false,
                taken_before: earlier.is_some_and(|send| send.taken_before || send.status == SendStatus::Delivered),
                last_status: None,
                last_error: None,
            });
        }
    }

    fn change_send(&mut self, target: &Text, change: impl FnOnce(&mut Send)) {
        self.sends.iter_mut().find(|send| send.assignment.target == *target).map(change);
    }
}

impl Data {
    /// The delivery that the event is about.
    pub fn delivery(&self) -> Option<DeliveryId> {
        match self {
            Self::DeliveryReceived(data) => Some(data.delivery),
            Self::DeliveryDuplicated(data) => data.delivery,
            Self::DeliveryRouted(data) => Some(data.delivery),
            Self::SendStarted(data) => Some(data.delivery),
            Self::SendTried(data) => Some(data.delivery),
            Self::SendAbandoned(data) => Some(data.delivery),
            Self::DeliveryProcessed(data) => Some(data.delivery),
            Self::DeliveryFailed(data) => Some(data.delivery),
            Self::DeliveryReplayed(data) => Some(data.delivery),
            Self::PayloadRead(data) => data.delivery,
            Self::PayloadErased(data) => Some(data.delivery),
            _ => None,
        }
    }
}
