//! Several nodes on one shared store.
