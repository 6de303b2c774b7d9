//! The Merkle tree over the log. Its right edge is in memory, and its upper nodes are saved with the layer that
//! completed them.

use hookledger_proof::{Frontier, Hash, Node};

use crate::{Projections, Result};

impl Projections {
    /// The tree over every event adopted so far.
    pub fn tree(&self) -> Frontier {
        self.memory.read().tree.clone()
    }

    /// A node of that tree that spans a tile or more.
    pub fn tree_node(&self, node: Node) -> Result<Hash> {
        let recent = self.memory.read().newest(|layer| {
            let index = layer.nodes.binary_search_by_key(&node.number(), |(own, _)| own.number()).ok()?;
            Some(layer.nodes[index].1)
        });
        recent.map_or_else(|| self.tables.tree_node(node), Ok)
    }
}
