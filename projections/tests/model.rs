//! A seeded simulation of the pure core over real projections. Random commands are decided and adopted between random
//! saves and crashes, and every query is held to a plain fold of the events.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use hookledger_projections::{Field, Filter, Mark, Order, Projections, Term};
use hookledger_schemas::command::{Answer, Arrival, Command, Object, Plan, ReplayOrder};
use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::{Draft, Occasion, WHOLE_LEDGER};
use hookledger_schemas::event::*;
use hookledger_schemas::queue::{Queue, Slot};
use hookledger_schemas::registry::Account;
use hookledger_schemas::settings::{Source, Tenant};
use hookledger_schemas::{DeliveryId, Digest, Key, Position, Span, Text, Time};

const TENANTS: [&str; 2] = ["default", "acme"];
const EVENT_TYPES: [&str; 3] = ["push", "issues", "ping"];
const DEDUP_WINDOW: Span = Span::seconds(40);

struct World {
    random: Rng,
    now: Time,
    log: Vec<Vec<u8>>,
    events: Vec<Event>,
    deliveries: BTreeMap<Position, Delivery>,
}

fn key(number: u8) -> Key {
    Key([number; 16])
}

impl World {
    fn open(&self, folder: &Path) -> Projections {
        let projections =
            Projections::open(folder, |mark| Ok(self.log[mark.position as usize - 1] == mark.line)).unwrap();
        for lines in self.log[projections.head() as usize..].chunks(777) {
            let mut draft = Draft::new(&projections, 0);
            lines.iter().for_each(|line| draft.apply(Event::from_line(line).unwrap()).unwrap());
            let growth = projections.tree().grown(lines.iter().map(Vec::as_slice));
            projections.adopt(draft.finish(), lines.last().unwrap(), growth);
        }
        projections
    }

    fn execute(&mut self, projections: &Projections, commands: &[Command]) -> Vec<Option<Answer>> {
        let (mut draft, by) = (Draft::new(projections, 0), "test".into());
        let occasion = Occasion { by: &by, now: self.now, random: self.random.u32(..), node: Default::default() };
        let answers = commands.iter().map(|command| draft.execute(command, &occasion).unwrap().ok()).collect();
        for event in draft.events() {
            match (&event.data, event.data.delivery()) {
                (Data::DeliveryReceived(data), _) => {
                    drop(self.deliveries.insert(event.position, Delivery::received(event, data)))
                }
                (_, Some(id)) => self.deliveries.get_mut(&id.position()).unwrap().apply(event),
                _ => {}
            }
            self.log.push(event.to_line());
            self.events.push(event.clone());
        }
        let growth = projections.tree().grown(self.log[projections.head() as usize..].iter().map(Vec::as_slice));
        projections.adopt(draft.finish(), self.log.last().unwrap(), growth);
        answers
    }

    fn begin(seed: u64, folder: &Path) -> (Self, Projections) {
        fn saved<T>(id: &str, settings: T) -> Box<Saved<T>> {
            Box::new(Saved { id: id.into(), origin: Origin::File, settings, credentials: Some(key(1)) })
        }

        let (random, now) = (Rng::with_seed(seed), Time(1_798_876_800_000));
        let mut world = Self { random, now, log: Vec::new(), events: Vec::new(), deliveries: BTreeMap::new() };
        let projections = world.open(folder);
        let created = Data::LedgerCreated(LedgerCreated { ledger: Default::default(), environment: "test".into() });
        let source =
            Source { shared: true, tenant: None, dedup_window: Some(DEDUP_WINDOW), ..Source::new("github", "") };
        let mut objects = vec![Object::Source(saved("forge", source))];
        for (installation, id) in (1..).zip(TENANTS) {
            let mut tenant = Tenant::default();
            tenant.installations.0.push(installation);
            objects.push(Object::Tenant(saved(id, tenant)));
        }
        world.execute(
            &projections,
            &[
                Command::Record { tenant: None, data: created },
                Command::Declare(Box::new(hookledger_schemas::command::Declaration { objects, ..Default::default() })),
            ],
        );
        (world, projections)
    }

    fn account(&mut self) -> Account {
        Account { installation: Some(self.random.u64(1..=3)), owner: None }
    }

    fn arrival(&mut self, dedup_key: Option<Key>) -> Command {
        let received = Received {
            delivery: DeliveryId::default(),
            source: "forge".into(),
            provider: "github".into(),
            family: Family::Webhook,
            trust_mode: TrustMode::Signed,
            verified: true,
            verify_detail: "hmac-sha256".into(),
            status: Status::Pending,
            external_id: None,
            id_is_sealed: false,
            event_type: self.random.choice(EVENT_TYPES).map(Text::from),
            action: None,
            payload_size: self.random.u64(..1000),
            sealed: Digest::default(),
            dedup_key,
            item_keys: Vec::new(),
            key_last_used: None,
            nonce: None,
            signed_at: None,
            secret_version: None,
            traceparent: None,
        };
        let (account, is_known_type) = (self.account(), self.random.u8(..10) > 0);
        Command::Receive(Box::new(Arrival {
            received,
            installation: None,
            source_version: 2,
            account,
            is_known_type,
            sameness: Default::default(),
        }))
    }

    /// A command that moves some delivery on, whatever state it is in.
    fn next_step(&mut self) -> Option<Command> {
        let from = self.random.u64(..=self.log.len() as u64);
        let delivery = self.deliveries.range(from..).next()?.1.clone();
        if let Some(waiting) = &delivery.unrouted {
            let order_key = self.random.choice([None, Some(key(1)), Some(key(2))])?;
            let assign = |(generation, target): (u64, &str)| Assignment {
                target: target.into(),
                generation,
                route: None,
                template: None,
                order_key,
            };
            let targets = [(1, "one"), (2, "two")].into_iter().filter(|_| self.random.bool()).map(assign).collect();
            return Some(Command::Route {
                delivery: delivery.id,
                since: waiting.since,
                plan: Plan::Send { routes_version: 0, targets },
            });
        }
        let Some(send) = delivery.sends.iter().find(|send| send.status == SendStatus::Pending) else {
            let replay = ReplayOrder { delivery: delivery.id, to: None, account: self.account(), is_known_type: true };
            let repeat = Command::Repeat { delivery: delivery.id, variant: None, nonce: None };
            return Some(if self.random.bool() { Command::Replay(Box::new(replay)) } else { repeat });
        };
        let outcome = *self.random.choice(SendStatus::ALL)?;
        let tried = Tried {
            delivery: delivery.id,
            target: send.assignment.target.clone(),
            number: send.tries + 1,
            outcome,
            status: None,
            category: None,
            duration_ms: 0,
            next_at: (outcome == SendStatus::Pending).then(|| self.now + Span(self.random.u64(..3))),
            excused: false,
            request_id: None,
            rate_limit: None,
            message: None,
        };
        Some(Command::ReportTry { since: send.since, tried: Box::new(tried) })
    }

    fn step(&mut self, projections: &Projections) {
        // The clock sometimes steps back.
        self.now = Time(self.now.0 + self.random.u64(..1500) - if self.random.u8(..30) == 0 { 5000 } else { 0 });
        let mut commands = Vec::new();
        for _ in 0..self.random.usize(..60) {
            let dedup_key = self.random.bool().then(|| key(self.random.u8(..)));
            commands.extend(if self.random.u8(..4) == 0 { Some(self.arrival(dedup_key)) } else { self.next_step() });
        }
        self.execute(projections, &commands);
    }

    fn check_filter(&mut self, projections: &Projections) {
        let (head, random) = (self.log.len() as u64, &mut self.random);
        let time = |random: &mut Rng| self.events[random.usize(..self.events.len())].at;
        let filter = Filter {
            tenant: random.choice(TENANTS).filter(|_| random.bool()).map(Text::from),
            event_type: random.choice(EVENT_TYPES).filter(|_| random.bool()).map(Text::from),
            status: random.choice(Status::ALL).filter(|_| random.bool()).copied(),
            id_digest: (random.u8(..6) == 0).then(|| [random.u8(..); 8]),
            since: (random.u8(..3) == 0).then(|| time(random)),
            until: (random.u8(..3) == 0).then(|| time(random)),
            as_of: (random.u8(..3) == 0).then(|| random.u64(..=head)),
            ..Filter::default()
        };
        let matches = |delivery: &&Delivery| {
            let Some(then) = delivery.as_of(filter.as_of.unwrap_or(head)) else { return false };
            let Data::DeliveryReceived(received) = &self.events[delivery.position() as usize - 1].data else {
                panic!()
            };
            filter.tenant.as_ref().is_none_or(|tenant| delivery.tenant_when(then) == Some(tenant))
                && (filter.event_type.is_none() || filter.event_type == delivery.event_type)
                && filter.status.is_none_or(|status| status == then.status)
                && filter.id_digest.is_none_or(|digest| received.dedup_key == Some(key(digest[0])))
                && filter.since.is_none_or(|since| delivery.id.time() >= since)
                && filter.until.is_none_or(|until| delivery.id.time() < until)
        };
        let expected: Vec<_> = self.deliveries.values().rev().filter(matches).cloned().collect();
        let found = projections.deliveries(&filter, 0..=head, Order::NewestFirst).unwrap();
        let found: Vec<_> = found.filter_map(|examined| examined.unwrap().matching.as_deref().cloned()).collect();
        assert!(found == expected, "{filter:?}: found {}, expected {}", found.len(), expected.len());
        assert_eq!(projections.count(&filter, 0..=head).unwrap(), expected.len() as u64, "{filter:?}");
    }

    fn check_counts(&mut self, projections: &Projections) {
        let head = self.log.len() as u64;
        for (scope, position) in [WHOLE_LEDGER, "default", "acme"]
            .into_iter()
            .flat_map(|scope| [(scope, head), (scope, self.random.u64(..head))])
        {
            let counts = projections.counts_as_of(scope, position).unwrap();
            let standings = self.deliveries.values().filter_map(|delivery| Some((delivery, delivery.as_of(position)?)));
            let own = |(delivery, then): &(&Delivery, _)| {
                scope.is_empty() || delivery.tenant_when(*then).is_some_and(|tenant| tenant == scope)
            };
            let standings: Vec<_> = standings.filter(own).collect();
            let with = |status| standings.iter().filter(move |(_, then)| then.status == status);
            for status in Status::ALL {
                assert_eq!(
                    counts.with_status(*status),
                    with(*status).count() as u64,
                    "{status} of {scope:?} at {position}"
                );
            }
            assert_eq!(counts.duplicates(), standings.iter().map(|(_, then)| then.duplicates).sum::<u64>());
            assert_eq!(
                counts.pending_bytes(),
                with(Status::Pending).map(|(delivery, _)| delivery.payload_size).sum::<u64>()
            );
        }
    }

    fn check_queues(&mut self, projections: &Projections) {
        let mut queues = BTreeMap::<Queue, Vec<(Slot, Position)>>::new();
        for delivery in self.deliveries.values() {
            assert_eq!(
                delivery.status() == Status::Pending,
                !delivery.slots().is_empty(),
                "only pending ones have a next step"
            );
            delivery
                .slots()
                .into_iter()
                .for_each(|(queue, slot)| queues.entry(queue).or_default().push((slot, delivery.position())));
        }
        for (queue, slots) in &mut queues {
            slots.sort();
            assert_eq!(projections.queued(queue, Slot::default(), usize::MAX).unwrap(), *slots, "{queue}");
            let rest = &slots[self.random.usize(..slots.len())..];
            assert_eq!(projections.queued(queue, rest[0].0, 3).unwrap(), rest[..rest.len().min(3)], "{queue}");
        }
        let lengths =
            queues.into_iter().filter(|(queue, _)| queue.is_worked()).map(|(queue, slots)| (queue, slots.len() as u64));
        assert_eq!(BTreeMap::from_iter(projections.backlog()), lengths.collect());
    }

    fn check_one_delivery_per_key(&self) {
        let mut last = BTreeMap::new();
        for event in &self.events {
            if let Data::DeliveryReceived(received) = &event.data
                && let Some(earlier) = received.dedup_key.and_then(|key| last.insert(key, event.at))
            {
                assert!(event.at - earlier >= DEDUP_WINDOW, "event {} repeats a key", event.position);
            }
        }
    }
}

#[test]
fn queries_agree_with_a_plain_fold_through_saves_and_crashes() {
    for seed in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let (mut world, mut projections) = World::begin(seed, folder.path());
        for round in 0..150 {
            world.step(&projections);
            match world.random.u8(..40) {
                0..6 => projections.save().unwrap(),
                6 => {
                    drop(projections);
                    projections = world.open(folder.path());
                }
                _ => {}
            }
            world.check_filter(&projections);
            if round % 5 == 0 {
                world.check_counts(&projections);
                world.check_queues(&projections);
            }
        }
        world.check_one_delivery_per_key();
        assert!(Status::ALL.iter().all(|status| projections.counts(WHOLE_LEDGER).1.with_status(*status) > 0));
    }
}

#[test]
fn an_index_spans_its_chunks_in_both_directions() {
    let folder = tempfile::tempdir().unwrap();
    let (mut world, projections) = World::begin(0, folder.path());
    let filler = Command::Record {
        tenant: None,
        data: Data::PayloadRead(PayloadRead { delivery: None, count: 1, purpose: ReadPurpose::Search }),
    };
    let mut commands = vec![filler; 65_530];
    commands.extend((0..4).map(|_| world.arrival(None)));
    world.execute(&projections, &commands);
    projections.save().unwrap();
    let unsaved = [world.arrival(None)];
    world.execute(&projections, &unsaved);

    let find = |range, order| {
        let groups = vec![vec![Term::new(Field::Source, "forge")]];
        projections.positions(groups, range, order).unwrap().map(Result::unwrap).collect::<Vec<_>>()
    };
    assert_eq!(find(0..=u64::MAX, Order::OldestFirst), [65_535, 65_536, 65_537, 65_538, 65_539]);
    assert_eq!(find(0..=65_537, Order::NewestFirst), [65_537, 65_536, 65_535]);
    assert_eq!(find(65_536..=65_536, Order::NewestFirst), [65_536]);
}

#[test]
fn projections_of_another_log_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (_, projections) = World::begin(0, folder.path());
    projections.save().unwrap();
    drop(projections);
    let error = Projections::open(folder.path(), |_: &Mark| Ok(false)).err().unwrap();
    assert_eq!(error.to_string(), "the projections reflect event 4, which the log does not hold");
}

#[test]
fn damage_that_a_query_finds_has_the_next_start_fold_again() {
    let folder = tempfile::tempdir().unwrap();
    let (mut world, projections) = World::begin(0, folder.path());
    let arrival = [world.arrival(None)];
    world.execute(&projections, &arrival);
    projections.save().unwrap();
    drop(projections);
    let tables = rusqlite::Connection::open(folder.path().join("tables.sqlite")).unwrap();
    assert_eq!(tables.execute("UPDATE deliveries SET delivery = x'ff'", []), Ok(1));
    drop(tables);

    let projections = world.open(folder.path());
    assert!(projections.delivery(projections.head()).unwrap_err().is_damage());
    drop(projections);
    let error = Projections::open(folder.path(), |_| Ok(true)).err().unwrap();
    assert_eq!(error.to_string(), "the projections were found damaged");
}

#[test]
fn a_delivery_stays_small_and_its_history_whole_however_many_events_it_has() {
    let folder = tempfile::tempdir().unwrap();
    let (mut world, projections) = World::begin(0, folder.path());
    let arrival = [world.arrival(None)];
    let Some(Answer::Accepted(id)) = world.execute(&projections, &arrival)[0] else { panic!() };
    for round in 0..20 {
        world.execute(&projections, &vec![Command::Repeat { delivery: id, variant: None, nonce: None }; 100]);
        if round % 7 == 0 {
            projections.save().unwrap();
        }
    }
    let delivery = projections.delivery(id.position()).unwrap().unwrap();
    assert_eq!((delivery.history.len(), delivery.now().duplicates), (256, 2000));
    let all: Vec<_> = (id.position()..=projections.head()).collect();
    assert_eq!(projections.history(&delivery, 0, usize::MAX).unwrap(), all);
    assert_eq!(projections.history(&delivery, all[250], 20).unwrap(), all[251..271]);
}
