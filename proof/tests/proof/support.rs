use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use hookledger_proof::{Checkpoint, Frontier, Hash, Node, ProvenEvent, Prover, SigningKey, TreeSource, leaf_hash};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6962), failure_persistence: None, ..Config::default() }
}

pub fn key() -> SigningKey {
    SigningKey::new("one", &[1; 32])
}

pub fn event(position: u64, kind: &str, data: &str) -> String {
    format!(r#"{{"position":{position},"type":"{kind}","version":1,"tenant":"acme","by":"file","data":{data}}}"#)
}

pub fn events(count: u64) -> Vec<String> {
    (1..=count).map(|position| event(position, "RouteDeleted", r#"{"id":"café"}"#)).collect()
}

pub fn file(lines: &[String]) -> Vec<u8> {
    lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect()
}

pub fn head(lines: &[String]) -> Checkpoint {
    let mut tree = Frontier::default();
    lines.iter().for_each(|line| tree.push(line.as_bytes()));
    Checkpoint { size: tree.size(), root: tree.root() }
}

/// A log with the nodes that a projection would keep.
pub struct Log {
    pub lines: Vec<String>,
    pub nodes: HashMap<Node, Hash>,
    pub lines_read: Cell<u64>,
}

impl Log {
    pub fn new(lines: Vec<String>) -> Self {
        let (mut frontier, mut nodes) = (Frontier::default(), HashMap::new());
        for batch in lines.chunks(100) {
            let growth = frontier.grown(batch.iter().map(String::as_bytes));
            nodes.extend(growth.nodes);
            frontier = Frontier::from_bytes(growth.frontier.size(), &growth.frontier.to_bytes()).unwrap();
        }
        Self { lines, nodes, lines_read: Cell::new(0) }
    }

    pub fn proven(&self, position: u64) -> ProvenEvent {
        let proof = Prover::new(self, self.lines.len() as u64).inclusion(position).unwrap();
        ProvenEvent { position, event: self.lines[position as usize - 1].clone(), proof }
    }
}

impl TreeSource for &Log {
    type Error = Node;

    fn node(&self, node: Node) -> Result<Hash, Node> {
        self.nodes.get(&node).copied().ok_or(node)
    }

    fn leaves(&self, leaves: Range<u64>) -> Result<Vec<Hash>, Node> {
        self.lines_read.update(|read| read + leaves.end - leaves.start);
        Ok(leaves.map(|index| leaf_hash(self.lines[index as usize].as_bytes())).collect())
    }
}
