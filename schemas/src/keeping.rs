//! How long each payload is kept: the lifetimes in force, the legal holds, and the time that retention does not believe.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::event::{ClockJump, Status};
use crate::limits::{CLOCK_SKEW, UNRESOLVED};
use crate::registry::Registry;
use crate::settings::{Lifetime, Retention, Source};
use crate::{Key, Position, Span, Text, Time, words};

/// A jump of the clock is believed if it is no more than this part of a lifetime.
const BELIEVED_PART: u64 = 10;
/// A longer jump is recorded whatever the lifetimes, which may yet be shortened.
const ALWAYS_RECORDED: Span = Span::days(7);
const JUMPS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Keeping {
    /// The file's `[retention]`.
    pub deployment: Retention,
    pub holds: OrdMap<Text, Arc<Hold>>,
    /// The position at which a hold was last placed or released.
    pub holds_version: Position,
    /// Forward jumps that nobody has confirmed, oldest first.
    pub jumps: Vec<ClockJump>,
    /// Where in the log the clock was set back. Whatever came before had been received by then, whichever time it has.
    setbacks: Vec<(Position, ClockJump)>,
    /// Deleting a tenant or a source changes nothing for the payloads that it leaves.
    pub deleted_tenants: OrdMap<Text, Retention>,
    /// By former owner and name, since the name may pass to another tenant.
    deleted_sources: OrdMap<Text, Retention>,
    /// The log has lost its end, and with it perhaps a hold.
    pub(crate) may_lack_holds: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hold {
    pub tenant: Option<Text>,
    pub by: Text,
    pub placed: Position,
    pub placed_at: Time,
    pub sealed: Key,
}

words! {
    /// Which of the two lifetimes applies.
    pub enum Outcome {
        Settled = "s",
        Unresolved = "u",
    }
}

/// Stored payloads that share a lifetime, whatever the settings are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shelf<'a> {
    pub outcome: Outcome,
    pub tenant: Option<&'a str>,
    pub source: &'a str,
}

impl<'a> Shelf<'a> {
    /// None for a delivery that cannot expire: one that is pending, or erased already.
    pub fn of(delivery: &'a Delivery) -> Option<Self> {
        let outcome = match delivery.status() {
            Status::Processed | Status::Ignored => Outcome::Settled,
            Status::Failed | Status::Unknown => Outcome::Unresolved,
            Status::Pending => return None,
        };
        delivery.erased.is_none().then(|| Self {
            outcome,
            tenant: delivery.tenant.as_deref(),
            source: &delivery.source,
        })
    }

    pub fn label(&self) -> Text {
        Text::of(format_args!("{}/{}/{}", self.outcome.word(), self.tenant.unwrap_or_default(), self.source))
    }

    pub fn labelled(label: &'a str) -> Option<Self> {
        let (word, (tenant, source)) =
            label.split_once('/').and_then(|(word, rest)| Some((word, rest.split_once('/')?)))?;
        let outcome = *Outcome::ALL.iter().find(|outcome| outcome.word() == word)?;
        Some(Self { outcome, tenant: Some(tenant).filter(|tenant| !tenant.is_empty()), source })
    }
}

/// `levels` begins with the most specific. An `unresolved` that is inherited never undercuts a `payloads` set closer by.
fn lifetime(levels: &[Retention], outcome: Outcome) -> Lifetime {
    let first =
        |of: fn(&Retention) -> Option<Lifetime>| levels.iter().enumerate().find_map(|(at, own)| Some((at, of(own)?)));
    let (level, payloads) = first(|own| own.payloads).unwrap_or((levels.len(), Lifetime::Forever));
    match (outcome, first(|own| own.unresolved)) {
        (Outcome::Settled, _) => payloads,
        (Outcome::Unresolved, Some((own_level, unresolved))) if own_level <= level => unresolved,
        (Outcome::Unresolved, Some((_, inherited))) => inherited.max(payloads),
        (Outcome::Unresolved, None) => Lifetime::For(UNRESOLVED).max(payloads),
    }
}

fn believed(lifetime: Span) -> Span {
    Span(lifetime.0 / BELIEVED_PART).max(CLOCK_SKEW)
}

fn owned_name(owner: Option<&str>, source: &str) -> Text {
    Text::of(format_args!("{}/{source}", owner.unwrap_or_default()))
}

impl Keeping {
    /// The retention that this owner's source had when it was deleted.
    pub fn of_deleted_source(&self, owner: Option<&Text>, id: &Text) -> Option<Retention> {
        self.deleted_sources.get(&owned_name(owner.map(Text::as_str), id)).copied()
    }

    /// Notes that a source has been saved, or with no `after` deleted.
    pub(crate) fn note_source(&mut self, id: &str, before: Option<&Source>, after: Option<&Source>) {
        let name = |source: &Source| owned_name(source.owner().map(Text::as_str), id);
        let left = before.filter(|before| after.is_none_or(|after| !after.shared && after.owner() != before.owner()));
        self.deleted_sources.extend(left.and_then(|source| Some((name(source), source.retention?))));
        after.map(|source| self.deleted_sources.remove(&name(source)));
    }

    /// What was received before this has lived its time, not counting jumps.
    fn cutoff(&self, lifetime: Span, now: Time) -> Time {
        let back = |time: Time, span: Span| Time(time.0.saturating_sub(span.0));
        let doubted = self.jumps.iter().rev().filter(|jump| jump.to - jump.from > believed(lifetime));
        doubted.fold(
            back(now, lifetime),
            |cutoff, jump| if cutoff < jump.to { back(cutoff, jump.to - jump.from) } else { cutoff },
        )
    }

    /// The position before which everything was received before `cutoff`, going by the clock's setbacks. One counts only
    /// until the clock is back where it came from: it may have been the mistake, or another node's.
    pub fn set_back_before(&self, cutoff: Time, now: Time) -> Option<Position> {
        let counts = |setback: &ClockJump| setback.to < cutoff && setback.from.is_ahead_of(now);
        self.setbacks.iter().rfind(|(_, setback)| counts(setback)).map(|(position, _)| *position)
    }

    /// Its position, or 0.
    pub fn last_setback(&self) -> Position {
        self.setbacks.last().map_or(0, |(position, _)| *position)
    }

    fn note_setback(&mut self, position: Position, jump: ClockJump) {
        if jump.from < jump.to {
            // Time that was jumped has not passed since any setback.
            return self.setbacks.iter_mut().for_each(|(_, setback)| setback.to = setback.to + (jump.to - jump.from));
        }
        self.setbacks.push((position, jump));
        if self.setbacks.len() > JUMPS {
            self.setbacks.remove(0);
        }
    }

    pub(crate) fn note_jump(&mut self, position: Position, jump: ClockJump) {
        self.note_setback(position, jump);
        // A clock that comes back takes back what it had skipped.
        let reached = jump.from.min(jump.to);
        self.jumps.retain(|earlier| earlier.from < reached);
        self.jumps.iter_mut().for_each(|earlier| earlier.to = earlier.to.min(reached));
        if jump.from < jump.to {
            self.jumps.push(jump);
        }
        if self.jumps.len() > JUMPS {
            let oldest = self.jumps.remove(0);
            self.jumps[0].from = Time(self.jumps[0].from.0 - (oldest.to - oldest.from).0);
        }
    }
}

impl Registry {
    pub fn lifetime(&self, shelf: Shelf) -> Lifetime {
        let keeping = &self.keeping;
        let live = self.sources.get(shelf.source).map(|source| &source.settings);
        let of = |owner: Option<&str>| match live.filter(|live| live.owner().map(Text::as_str) == owner) {
            Some(live) => Some(live.retention),
            None => keeping.deleted_sources.get(&owned_name(owner, shelf.source)).map(|own| Some(*own)),
        };
        let source = of(shelf.tenant).or_else(|| of(None)).flatten();
        let tenant = shelf.tenant.and_then(|id| match self.tenants.get(id) {
            Some(tenant) => tenant.entry.settings.retention,
            None => keeping.deleted_tenants.get(id).copied(),
        });
        lifetime(&[source.unwrap_or_default(), tenant.unwrap_or_default(), keeping.deployment], shelf.outcome)
    }

    /// The shelf's payloads that were received before this have expired. None if none can.
    pub fn cutoff(&self, shelf: Shelf, now: Time) -> Option<Time> {
        let lifetime = self.lifetime(shelf).span().filter(|_| !self.is_expiry_paused())?;
        Some(self.keeping.cutoff(lifetime, now))
    }

    /// Until an operator resumes.
    pub fn is_expiry_paused(&self) -> bool {
        self.is_paused || self.keeping.may_lack_holds
    }

    pub fn has_expired(&self, delivery: &Delivery, now: Time) -> bool {
        Shelf::of(delivery).and_then(|shelf| self.cutoff(shelf, now)).is_some_and(|cutoff| {
            delivery.id.time() < cutoff || Some(delivery.position()) < self.keeping.set_back_before(cutoff, now)
        })
    }

    /// None when everything is kept for ever.
    pub fn shortest_lifetime(&self) -> Option<Span> {
        let keeping = &self.keeping;
        let tenants = self.tenants.values().filter_map(|tenant| tenant.entry.settings.retention);
        let sources = self.sources.values().filter_map(|source| source.settings.retention);
        let deleted = keeping.deleted_tenants.values().chain(keeping.deleted_sources.values()).copied();
        let all = tenants.chain(sources).chain(deleted).chain([keeping.deployment]);
        all.flat_map(|own| [own.payloads, own.unresolved]).flatten().min()?.span()
    }

    /// It looks through every tenant and source.
    pub fn clock_check(&self) -> ClockCheck {
        let most = self.shortest_lifetime().map_or(ALWAYS_RECORDED, believed).min(ALWAYS_RECORDED);
        ClockCheck { most, last: self.keeping.jumps.last().copied() }
    }
}

/// Decides which jumps of the clock go on record.
pub struct ClockCheck {
    /// The longest that does not.
    pub most: Span,
    last: Option<ClockJump>,
}

impl ClockCheck {
    /// The jump to put on record, if the clock reads `now` where `expected` was due.
    pub fn jump(&self, expected: Time, now: Time) -> Option<ClockJump> {
        if let Some(last) = self.last.filter(|last| last.to.is_ahead_of(now)) {
            return Some(ClockJump { from: last.to.max(expected), to: now });
        }
        if expected - now > self.most {
            return Some(ClockJump { from: expected, to: now });
        }
        self.jump_forward(self.last.map_or(expected, |last| last.to.max(expected)), now)
    }

    /// From a time that no earlier jump accounts for.
    pub fn jump_forward(&self, from: Time, now: Time) -> Option<ClockJump> {
        (now - from > self.most).then_some(ClockJump { from, to: now })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(payloads: &str, unresolved: &str) -> Retention {
        Retention { payloads: payloads.parse().ok(), unresolved: unresolved.parse().ok() }
    }

    fn day(number: u64) -> Time {
        Time(0) + Span::days(number)
    }

    #[test]
    fn the_most_specific_setting_decides() {
        // The source's and the deployment's settings; then the lifetimes of a processed and of a failed delivery.
        let cases = [
            (("", ""), ("", ""), "forever", "forever"),
            (("", ""), ("30d", ""), "30d", "90d"),
            (("", ""), ("365d", ""), "365d", "365d"),
            (("", ""), ("", "7d"), "forever", "7d"),
            (("", ""), ("30d", "1d"), "30d", "1d"),
            (("1d", ""), ("30d", "60d"), "1d", "60d"),
            (("forever", ""), ("30d", "60d"), "forever", "forever"),
            (("", "1d"), ("30d", "60d"), "30d", "1d"),
        ];
        for (source, deployment, settled, unresolved) in cases {
            let levels = [level(source.0, source.1), level(deployment.0, deployment.1)];
            let found = [Outcome::Settled, Outcome::Unresolved].map(|outcome| lifetime(&levels, outcome));
            assert_eq!(found, [settled, unresolved].map(|text| text.parse().unwrap()), "{levels:?}");
        }
    }

    #[test]
    fn time_that_was_jumped_does_not_count_and_time_after_it_does() {
        let (mut keeping, month) = (Keeping::default(), Span::days(30));
        keeping.note_jump(1, ClockJump { from: day(100), to: day(500) });
        for (now, cutoff) in [(500, 70), (510, 80), (529, 99), (530, 500), (600, 570)] {
            assert_eq!(keeping.cutoff(month, day(now)), day(cutoff), "day {now}");
        }
        assert_eq!(keeping.cutoff(Span::days(4000), day(4200)), day(200), "a tenth of the lifetime is believed");
    }

    #[test]
    fn a_clock_that_comes_back_undoes_its_jump() {
        let mut registry = Registry::default();
        registry.keeping.deployment = level("30d", "");
        assert_eq!(registry.clock_check().jump(day(100), day(103)), None);
        let forward = registry.clock_check().jump(day(100), day(500)).unwrap();
        registry.keeping.note_jump(1, forward);
        assert_eq!(registry.clock_check().jump(day(100), day(500)), None, "it is on record already");
        let back = registry.clock_check().jump(day(500), day(101)).unwrap();
        registry.keeping.note_jump(2, back);
        assert_eq!(registry.keeping.cutoff(Span::days(30), day(101)), day(71));
        assert_eq!(registry.clock_check().jump(day(101), day(101)), None);
    }

    #[test]
    fn what_came_before_a_setback_counts_from_it_unless_that_is_undone() {
        let mut registry = Registry::default();
        registry.keeping.deployment = level("30d", "");
        assert_eq!(registry.clock_check().jump(day(103), day(100)), None);
        let back = registry.clock_check().jump(day(500), day(100)).unwrap();
        let keeping = &mut registry.keeping;
        keeping.note_jump(9, back);
        let on = |keeping: &Keeping, today: u64| keeping.set_back_before(day(today - 30), day(today));
        assert_eq!([130, 131, 499, 500].map(|today| on(keeping, today)), [None, Some(9), Some(9), None]);
        keeping.note_jump(12, ClockJump { from: day(101), to: day(301) });
        assert_eq!([330, 331].map(|today| on(keeping, today)), [None, Some(9)]);
    }

    #[test]
    fn what_came_during_a_brief_setback_is_kept_whatever_jumps_are_on_record() {
        let mut registry = Registry::default();
        registry.keeping.deployment = level("30d", "");
        registry.keeping.note_jump(1, ClockJump { from: day(500), to: day(507) });
        assert_eq!(registry.clock_check().jump_forward(day(506), day(508)), None);
        let forward = registry.clock_check().jump_forward(day(108), day(508)).unwrap();
        registry.keeping.note_jump(2, forward);
        assert_eq!(registry.keeping.cutoff(Span::days(30), day(508)), day(78));
    }

    #[test]
    fn old_jumps_are_merged_and_still_count() {
        let (mut keeping, count) = (Keeping::default(), JUMPS as u64 + 10);
        (0..count)
            .for_each(|at| keeping.note_jump(1, ClockJump { from: day(1000 + 10 * at), to: day(1009 + 10 * at) }));
        assert_eq!(keeping.jumps.len(), JUMPS);
        assert_eq!(keeping.jumps.iter().map(|jump| (jump.to - jump.from).0).sum::<u64>(), Span::days(9 * count).0);
    }
}
