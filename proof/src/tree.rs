//! RFC 6962's tree, with one leaf for each event line. Only its upper nodes are kept: those below are hashed again
//! from the log, a tile at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use tlog_tiles::{EMPTY_HASH, Hash, HashReader, node_hash, record_hash};

const TILE_LEVEL: u8 = 8;
/// The events under the lowest node that is kept.
pub const TILE_EVENTS: u64 = 1 << TILE_LEVEL;
/// A prover forgets what it has read once it holds this many hashes.
const REMEMBERED_HASHES: usize = 16_384;

/// The whole subtree over the leaves from `index << level` on. Leaves are at level 0, and count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub level: u8,
    pub index: u64,
}

impl Node {
    /// Rises in the order in which nodes are completed.
    pub fn number(self) -> u64 {
        self.leaves().end << 6 | u64::from(self.level)
    }

    fn leaves(self) -> Range<u64> {
        self.index << self.level..(self.index + 1) << self.level
    }
}

/// The right edge of a tree: all that it takes to add leaves and to tell the root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frontier {
    size: u64,
    /// The root of a whole subtree for each bit of the size, largest first.
    peaks: Vec<Hash>,
}

/// A tree after some more events.
pub struct Growth {
    pub frontier: Frontier,
    /// The nodes that they completed and that are to be kept.
    pub nodes: Vec<(Node, Hash)>,
}

impl Frontier {
    /// None unless the bytes are the peaks of a tree of that size.
    pub fn from_bytes(size: u64, bytes: &[u8]) -> Option<Self> {
        let (peaks, []) = bytes.as_chunks() else { return None };
        let peaks: Vec<_> = peaks.iter().copied().map(Hash).collect();
        (peaks.len() == size.count_ones() as usize).then_some(Self { size, peaks })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.peaks.iter().flat_map(|peak| peak.0).collect()
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Hash {
        self.peaks.iter().rev().copied().reduce(|right, left| node_hash(left, right)).unwrap_or(EMPTY_HASH)
    }

    pub fn push(&mut self, line: &[u8]) {
        self.push_leaf(record_hash(line), |_, _| {});
    }

    pub fn grown<'a>(mut self, lines: impl IntoIterator<Item = &'a [u8]>) -> Growth {
        let mut nodes = Vec::new();
        for line in lines {
            self.push_leaf(record_hash(line), |node, hash| {
                nodes.extend((node.level >= TILE_LEVEL).then_some((node, hash)))
            });
        }
        Growth { frontier: self, nodes }
    }

    pub(crate) fn push_leaf(&mut self, mut hash: Hash, mut completed: impl FnMut(Node, Hash)) {
        let mut node = Node { level: 0, index: self.size };
        completed(node, hash);
        while node.index % 2 == 1 {
            hash = node_hash(self.peaks.pop().expect("a right child has a peak to its left"), hash);
            node = Node { level: node.level + 1, index: node.index / 2 };
            completed(node, hash);
        }
        self.peaks.push(hash);
        self.size += 1;
    }
}

/// Where a prover finds hashes.
pub trait TreeSource {
    type Error;

    /// One of the nodes that a [`Growth`] gave.
    fn node(&self, node: Node) -> Result<Hash, Self::Error>;

    /// The hash of each of these leaves, which are within one tile.
    fn leaves(&self, leaves: Range<u64>) -> Result<Vec<Hash>, Self::Error>;
}

/// Gives roots and proofs within a tree of a certain size. It panics if asked about anything outside that tree.
pub struct Prover<S: TreeSource> {
    source: S,
    size: u64,
    known: RefCell<HashMap<Node, Hash>>,
    /// The library's reader has no room for another's error.
    failure: RefCell<Option<S::Error>>,
}

impl<S: TreeSource> Prover<S> {
    pub fn new(source: S, size: u64) -> Self {
        Self { source, size, known: RefCell::default(), failure: RefCell::default() }
    }

    /// The root when the tree had `size` leaves.
    pub fn root(&self, size: u64) -> Result<Hash, S::Error> {
        self.outcome(tlog_tiles::tree_hash(size, self))
    }

    /// For the event at a position, which counts from 1.
    pub fn inclusion(&self, position: u64) -> Result<Vec<Hash>, S::Error> {
        self.outcome(tlog_tiles::prove_record(self.size, position - 1, self))
    }

    /// That the tree begins with the one of the size `from`, which is at least 1.
    pub fn consistency(&self, from: u64) -> Result<Vec<Hash>, S::Error> {
        self.outcome(tlog_tiles::prove_tree(self.size, from, self))
    }

    fn outcome<T>(&self, outcome: Result<T, tlog_tiles::Error>) -> Result<T, S::Error> {
        outcome.map_err(|_| self.failure.take().expect("the question is about this tree"))
    }

    fn hash(&self, node: Node) -> Result<Hash, S::Error> {
        let mut known = self.known.borrow_mut();
        match known.entry(node) {
            Entry::Occupied(entry) => return Ok(*entry.get()),
            Entry::Vacant(entry) if node.level >= TILE_LEVEL => return Ok(*entry.insert(self.source.node(node)?)),
            Entry::Vacant(_) => {}
        }
        let first = node.leaves().start / TILE_EVENTS * TILE_EVENTS;
        let mut tile = Frontier::default();
        for leaf in self.source.leaves(first..self.size.min(first + TILE_EVENTS))? {
            tile.push_leaf(leaf, |Node { level, index }, hash| {
                if level < TILE_LEVEL {
                    known.insert(Node { level, index: (first >> level) + index }, hash);
                }
            });
        }
        Ok(known[&node])
    }
}

impl<S: TreeSource> HashReader for Prover<S> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        if self.known.borrow().len() >= REMEMBERED_HASHES {
            self.known.borrow_mut().clear();
        }
        let nodes = indexes.iter().map(|index| tlog_tiles::split_stored_hash_index(*index));
        nodes.map(|(level, index)| self.hash(Node { level, index })).collect::<Result<_, _>>().map_err(|failure| {
            self.failure.replace(Some(failure));
            tlog_tiles::Error::IndexesNotInTree
        })
    }
}
