//! Every filter's index: for each value of each field, a bitmap of log positions, stored in chunks. Adding to one
//! costs a push, and any mix of filters is an intersection.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use hookledger_schemas::delivery::Delivery;
use hookledger_schemas::draft::Revision;
use hookledger_schemas::keeping::Shelf;
use hookledger_schemas::{Position, Text};
use roaring::RoaringBitmap;

use crate::layer::Layer;
use crate::{Projections, Result};

const CHUNK_BITS: u32 = 16;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// An event's type.
    Type = 0,
    EventTenant = 1,
    RejectedSource = 2,
    RejectedReason = 3,
    /// The position of the delivery that an event is about, once that delivery's own history is too long to say.
    About = 4,
    /// This field and those below index a delivery, at the position of its first event.
    Tenant = 5,
    Source = 6,
    Provider = 7,
    EventType = 8,
    TrustMode = 9,
    Status = 10,
    /// Only while its payload is stored and can expire.
    Shelf = 11,
}

impl Field {
    /// An event's edits come in the order of the log.
    fn indexes_events(self) -> bool {
        (self as u8) < Self::Tenant as u8
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub(crate) field: Field,
    pub(crate) value: Text,
}

impl Term {
    pub fn new(field: Field, value: &str) -> Self {
        Self { field, value: value.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Order {
    pub(crate) fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::OldestFirst => items.next(),
            Self::NewestFirst => items.next_back(),
        }
    }
}

/// A position that joins or leaves a bitmap, in one word.
#[derive(Clone, Copy)]
pub(crate) struct Edit(u64);

impl Edit {
    pub fn add(position: Position) -> Self {
        Self(position << 1 | 1)
    }

    fn remove(position: Position) -> Self {
        Self(position << 1)
    }
}

/// The net effect of edits on one chunk.
#[derive(Default)]
pub(crate) struct Patch {
    added: RoaringBitmap,
    removed: RoaringBitmap,
}

impl Patch {
    pub fn by_chunk(edits: &[Edit]) -> BTreeMap<u64, Self> {
        let mut patches = BTreeMap::<u64, Self>::new();
        for run in edits.chunk_by(|one, next| chunk_of(one.0 >> 1) == chunk_of(next.0 >> 1)) {
            let patch = patches.entry(chunk_of(run[0].0 >> 1)).or_default();
            for Edit(edit) in run {
                let offset = u32::from((edit >> 1) as u16);
                if edit & 1 == 1 {
                    patch.added.insert(offset);
                } else if !patch.added.remove(offset) {
                    // A position joins only a bitmap that it is not in, so leaving again cancels out.
                    patch.removed.insert(offset);
                }
            }
        }
        patches
    }

    pub fn apply_to(&self, bitmap: &mut RoaringBitmap) {
        *bitmap -= &self.removed;
        *bitmap |= &self.added;
    }
}

fn chunk_of(position: Position) -> u64 {
    position >> CHUNK_BITS
}

fn indexed(delivery: &Delivery) -> [(Field, Option<&str>); 6] {
    [
        (Field::Tenant, delivery.tenant.as_deref()),
        (Field::Source, Some(&delivery.source)),
        (Field::Provider, Some(&delivery.provider)),
        (Field::EventType, delivery.event_type.as_deref()),
        (Field::TrustMode, Some(delivery.trust_mode.word())),
        (Field::Status, Some(delivery.status().word())),
    ]
}

pub(crate) fn index(layer: &mut Layer, revision: &Revision) {
    let position = revision.after.position();
    let before = revision.before.as_deref().map_or([None; 6], |before| indexed(before).map(|(_, value)| value));
    let mut change = |field, before: Option<&str>, after: Option<&str>| {
        for (value, edit) in [(before, Edit::remove(position)), (after, Edit::add(position))] {
            if let Some(value) = value.filter(|_| before != after) {
                layer.post(field, value, edit);
            }
        }
    };
    for ((field, after), before) in indexed(&revision.after).into_iter().zip(before) {
        change(field, before, after);
    }
    let shelves = [revision.before.as_deref().and_then(Shelf::of), Shelf::of(&revision.after)];
    if shelves[0] != shelves[1] {
        let [before, after] = shelves.map(|shelf| shelf.map(|shelf| shelf.label()));
        change(Field::Shelf, before.as_deref(), after.as_deref());
    }
}

/// One term's bitmap, read a chunk at a time.
struct Postings {
    term: Term,
    saved: BTreeSet<u64>,
    /// The layers' patches, oldest first.
    unsaved: Vec<BTreeMap<u64, Patch>>,
}

impl Postings {
    fn chunks(&self) -> impl Iterator<Item = u64> {
        self.saved.iter().chain(self.unsaved.iter().flat_map(BTreeMap::keys)).copied()
    }

    fn bitmap(&self, projections: &Projections, chunk: u64) -> Result<RoaringBitmap> {
        let mut bitmap = projections.tables.bitmap(&self.term, chunk)?;
        self.unsaved.iter().filter_map(|patches| patches.get(&chunk)).for_each(|patch| patch.apply_to(&mut bitmap));
        Ok(bitmap)
    }
}

impl Projections {
    /// The positions in `range` that have some term of every group. A change made meanwhile may or may not show.
    pub fn positions(
        &self,
        groups: Vec<Vec<Term>>,
        range: RangeInclusive<Position>,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Position>>> {
        let wanted = chunk_of(*range.start())..=chunk_of(*range.end());
        let read_group =
            |terms: Vec<Term>| terms.into_iter().map(|term| self.postings(term, *range.start(), &wanted)).collect();
        let groups: Vec<Vec<Postings>> = groups.into_iter().map(read_group).collect::<Result<_>>()?;
        let chunks_of = |group: &Vec<Postings>| -> BTreeSet<u64> {
            group.iter().flat_map(Postings::chunks).filter(|chunk| wanted.contains(chunk)).collect()
        };
        let mut chunks = groups.iter().map(chunks_of).reduce(|all, one| &all & &one).unwrap_or_default().into_iter();

        let (mut base, mut offsets) = (0, RoaringBitmap::new().into_iter());
        Ok(std::iter::from_fn(move || {
            loop {
                if let Some(offset) = order.next(&mut offsets) {
                    return Some(Ok(base + u64::from(offset)));
                }
                let chunk = order.next(&mut chunks)?;
                base = chunk << CHUNK_BITS;
                match self.intersection(&groups, chunk, &range) {
                    Ok(bitmap) => offsets = bitmap.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
        }))
    }

    /// The position of the last event of this type.
    pub fn last_of_type(&self, name: &str) -> Result<Option<Position>> {
        self.positions(vec![vec![Term::new(Field::Type, name)]], 0..=Position::MAX, Order::NewestFirst)?
            .next()
            .transpose()
    }

    /// The labels of the shelves that hold a payload, and perhaps of some that have just been emptied.
    pub fn shelves(&self) -> Result<BTreeSet<Text>> {
        let unsaved = |layer: &Layer| -> Vec<Text> {
            layer.postings.keys().filter(|term| term.field == Field::Shelf).map(|term| term.value.clone()).collect()
        };
        let mut labels: BTreeSet<_> = self.memory.read().oldest_first().flat_map(unsaved).collect();
        labels.extend(self.tables.values(Field::Shelf)?);
        Ok(labels)
    }

    fn postings(&self, term: Term, first: Position, chunks: &RangeInclusive<u64>) -> Result<Postings> {
        // Memory before disk: a save in between then shows twice, which is harmless, and never not at all.
        let needed = |edits: &Vec<Edit>| {
            // A stream asks after every batch, and only for the last few.
            let passed =
                if term.field.indexes_events() { edits.partition_point(|edit| edit.0 >> 1 < first) } else { 0 };
            edits[passed..].to_vec()
        };
        let edits: Vec<_> =
            self.memory.read().oldest_first().filter_map(|layer| layer.postings.get(&term).map(needed)).collect();
        let unsaved = edits.iter().map(|edits| Patch::by_chunk(edits)).collect();
        Ok(Postings { saved: self.tables.chunks(&term, chunks)?, unsaved, term })
    }

    fn intersection(
        &self,
        groups: &[Vec<Postings>],
        chunk: u64,
        range: &RangeInclusive<Position>,
    ) -> Result<RoaringBitmap> {
        let base = chunk << CHUNK_BITS;
        let offset = |position: &Position| position.saturating_sub(base).min(u16::MAX.into()) as u32;
        let mut common = RoaringBitmap::new();
        if !range.is_empty() {
            common.insert_range(offset(range.start())..=offset(range.end()));
        }
        for group in groups {
            if common.is_empty() {
                break;
            }
            let mut any = RoaringBitmap::new();
            for postings in group {
                any |= postings.bitmap(self, chunk)?;
            }
            common &= any;
        }
        Ok(common)
    }
}
