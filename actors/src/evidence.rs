//! What proves the history: checkpoints, proofs, bundles and the checking of a ledger.
